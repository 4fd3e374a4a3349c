"""A Kalman filter on the logarithm of the factor between the model's lengths and the robot's.

A frame's log factor is its gauge plus one offset. Gauges come from comparing depths, and say how
the model's own scale has changed. The offset comes from the poses, so a measurement also corrects
every keyframe.
"""

import math

from mde_core.view.frame import Scale

PRIOR = 0.35**2  # The variance of the model's log scale.
DRIFT = 0.08**2  # What the gauges add to it, for each typical range that the camera travels.
OUTLIER, FADED = 3.5, 0.2
SHARED = 0.04**2  # What no measurement removes, since all of them rest on the model's shape.
DOUBTFUL = 0.1**2  # Past this variance, a small correction is mostly left out.


class Belief:
    def __init__(self) -> None:
        self.gauge = self._offset = 0.0
        self.variance = PRIOR
        self.trust = 0.0  # 1 after a measurement, less as it fades, and 0 for the model's scale.
        self._problem = "the camera has not moved far enough"

    def factor(self, gauge: float | None = None) -> float:
        """The present frame's, or that of a frame with this gauge."""
        log = (self.gauge if gauge is None else gauge) + self._offset
        return math.exp(log) if self.trust else 1.0

    def scale(self) -> Scale:
        if not self.trust:
            return Scale(note=self._problem)
        # A factor that its own error could explain is no better than the model's 1.
        log = math.log(self.factor())
        applied = math.exp(log**3 / (log**2 + self.variance**2 / DOUBTFUL))
        note = "" if self.trust == 1 else f"fading: {self._problem}"
        variance = self.variance + (log - math.log(applied)) ** 2 + SHARED
        return Scale(applied, "pose", note, variance**0.5)

    def measure(self, gauge: float, factor: float, noise: float, travel: float) -> bool:
        """Returns whether it was plausible. `travel` is since the last one, in typical ranges."""
        variance = min(self.variance + DRIFT * travel, PRIOR)
        expected = self.factor(gauge)
        # In lengths, not logarithms, the errors of one baseline after another cancel.
        surprise = max(min(factor / expected - 1, 1), -1) if self.trust else math.log(factor)
        if self.trust and surprise**2 > OUTLIER**2 * (variance + noise):
            return False
        gain = variance / (variance + noise)
        self.gauge, self._offset = gauge, math.log(expected) + gain * surprise - gauge
        self.variance, self.trust = (1 - gain) * variance, 1.0
        return True

    def fade(self, amount: float, problem: str) -> None:
        """Toward the model's own scale. The keyframes keep theirs."""
        kept = math.exp(-amount)
        self.gauge = kept * math.log(self.factor()) - self._offset
        self.variance += (1 - kept**2) * (PRIOR - self.variance)
        self.trust, self._problem = self.trust * kept, problem
        if self.trust < FADED:
            self.trust, self.variance = 0.0, PRIOR
