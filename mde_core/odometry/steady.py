"""The steady scale: the model's estimates of scale, averaged over the way travelled."""

import math

from mde_core.odometry.odometry import Step

# In median ranges. Over a longer way, the odometry's drift costs more than the averaging gains.
WINDOW = 3.5
FIRST_WEIGHT = 0.4  # The way that a chain's first frame counts for.
WAY_AT_REST = 0.5  # What each second counts for, so that a resting camera averages too.
FAR = 0.5  # A log factor past this is likelier to be drift than the model's error.
LONGEST_FIRST_STEP = 0.2  # Pictures that lie farther apart may not be a video's.


class SteadyScale:
    """Follows one chain of the odometry. `deviation` is the model's, for the first frame."""

    def __init__(self, deviation: float | None) -> None:
        self.log_factor, self._way = 0.0, FIRST_WEIGHT
        # Neighbouring frames share their error, so it is averaged and does not shrink.
        self.deviation = deviation

    def update(self, step: Step, deviation: float | None) -> None:
        """Carry the factor to the step's frame, and move it a little toward the model's own."""
        self.log_factor += step.frame.log_scale_drift - step.previous.log_scale_drift
        way = step.travel + WAY_AT_REST * (step.frame.seconds - step.previous.seconds)
        self._way = min(self._way + way, max(WINDOW, way))
        gain = way / self._way
        self.log_factor *= math.pow(1 - gain, 1 + (self.log_factor / FAR) ** 2)
        if deviation is not None and self.deviation is not None:
            self.deviation += gain * (deviation - self.deviation)
