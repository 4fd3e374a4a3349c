"""Combines the CT's scale with that from poses, by their errors.

The CT's scale is the steadier, but is off by however much the patient is narrower or wider. The
poses' has no such bias, and wanders. So their ratio, averaged over time, measures that width.
"""

import math
from dataclasses import replace

from mde_core.odometry.scale_filter import SHARED
from mde_core.view.frame import Scale

PATIENT_DEVIATION = 0.05  # Of the logarithm of the patient's width over the CT's.
INDEPENDENT_AFTER, MEMORY = 2.0, 60.0  # In seconds.
LONGEST_PERIOD = 0.2  # The most seconds that one frame counts for.
GATE = 3.0  # In deviations.


class PatientWidth:
    """A weighted mean of the logarithm of the poses' scale over the CT's."""

    def __init__(self) -> None:
        self._weight = self._sum = 0.0

    def update(self, ct: Scale, poses: Scale, seconds: float) -> None:
        """Add both scales of a frame that lasts `seconds`."""
        if ct.deviation is None or poses.deviation is None:
            return
        variance = ct.deviation**2 + poses.deviation**2
        apart = math.log(poses.factor / ct.factor)
        if apart**2 < GATE**2 * variance:
            seconds = min(seconds, LONGEST_PERIOD)
            kept, weight = math.exp(-seconds / MEMORY), seconds / INDEPENDENT_AFTER / variance
            self._weight, self._sum = (
                kept * self._weight + weight,
                kept * self._sum + weight * apart,
            )

    def corrected(self, ct: Scale, tracker_error: float) -> Scale:
        """Return the CT's scale for a patient of this width.

        `tracker_error` is that of the logarithm of the tracker's lengths, which poses cannot see.
        """
        if not self._weight or ct.deviation is None:
            return ct
        noise = 1 / self._weight + SHARED**2 + tracker_error**2
        gain = PATIENT_DEVIATION**2 / (PATIENT_DEVIATION**2 + noise)
        return replace(
            ct,
            factor=ct.factor * math.exp(gain * self._sum / self._weight),
            deviation=math.sqrt(ct.deviation**2 - gain * PATIENT_DEVIATION**2),
        )
