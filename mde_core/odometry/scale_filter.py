"""A Kalman filter on the logarithm of the factor between the model's lengths and the robot's.

A frame's log factor is its log-scale drift plus one offset. The drift comes from the odometry,
and says how the model's own scale has changed. The offset comes from the poses, so a measurement
also corrects every keyframe.
"""

import math

from mde_core.view.frame import Scale

PRIOR = 0.35**2  # The variance of the model's log scale.
DRIFT = 0.08**2  # What the drift adds to it, for each median range that the camera travels.
GATE = 3.5  # In standard deviations of the innovation.
MIN_CONFIDENCE = 0.2
SHARED = 0.04**2  # What no measurement removes, since all of them rest on the model's shape.
UNCERTAIN = 0.1**2  # Past this variance, a small correction is mostly left out.


class ScaleFilter:
    """The scale factor and the variance of its logarithm."""

    def __init__(self) -> None:
        self.log_scale_drift = self._offset = 0.0
        self.variance = PRIOR
        self.confidence = 0.0  # 1 after a measurement, then less, and 0 for the model's scale.
        self._problem = "the camera has not moved far enough"

    def factor(self, drift: float | None = None) -> float:
        """Return the present frame's factor, or that of a frame with this log-scale drift."""
        log = (self.log_scale_drift if drift is None else drift) + self._offset
        return math.exp(log) if self.confidence else 1.0

    def scale(self) -> Scale:
        """Return the scale to apply to the present frame."""
        if not self.confidence:
            return Scale(note=self._problem)
        # A factor that its own error could explain is no better than the model's 1.
        log = math.log(self.factor())
        applied = math.exp(log**3 / (log**2 + self.variance**2 / UNCERTAIN))
        note = "" if self.confidence == 1 else f"fading: {self._problem}"
        variance = self.variance + (log - math.log(applied)) ** 2 + SHARED
        return Scale(applied, "pose", note, variance**0.5)

    def update(self, drift: float, factor: float, noise: float, travel: float) -> bool:
        """Take a measured factor, and return whether it passed the gate.

        `noise` is the variance of its relative error, and `travel` is the way since the last
        measurement, in median ranges.
        """
        variance = min(self.variance + DRIFT * travel, PRIOR)
        expected = self.factor(drift)
        # In lengths, not logarithms, the errors of one baseline after another cancel.
        relative_error = max(min(factor / expected - 1, 1), -1)
        innovation = relative_error if self.confidence else math.log(factor)
        if self.confidence and innovation**2 > GATE**2 * (variance + noise):
            return False
        gain = variance / (variance + noise)
        self.log_scale_drift, self._offset = drift, math.log(expected) + gain * innovation - drift
        self.variance, self.confidence = (1 - gain) * variance, 1.0
        return True

    def fade(self, amount: float, problem: str) -> None:
        """Decay toward the model's own scale by `amount` time constants. Keyframes keep theirs."""
        kept = math.exp(-amount)
        self.log_scale_drift = kept * math.log(self.factor()) - self._offset
        self.variance += (1 - kept**2) * (PRIOR - self.variance)
        self.confidence, self._problem = self.confidence * kept, problem
        if self.confidence < MIN_CONFIDENCE:
            self.confidence, self.variance = 0.0, PRIOR
