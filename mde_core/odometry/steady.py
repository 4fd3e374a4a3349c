"""The steady scale: the model's estimates of scale, averaged over the way travelled."""

import math

from mde_core.geometry.clock import LEAP
from mde_core.odometry.odometry import Step
from mde_core.view.frame import Scale

STEADY = "steady"
# In median ranges. Over a longer way, the odometry's drift costs more than the averaging gains.
WINDOW = 3.5
FIRST_WEIGHT = 0.4  # The way that a chain's first frame counts for.
WAY_AT_REST = 0.5  # What each second counts for, so that a resting camera averages too.
FAR = 0.5  # A log factor past this is likelier to be drift than the model's error.
# Loose pictures overlap now and then. They are taken for a video only if the first two lie this
# close, or once so many steps in a row have been aligned.
LONGEST_FIRST_STEP, STEPS_OF_A_VIDEO = 0.2, 5


class SteadyScale:
    """Follows one stream, from its start or from a refused frame on."""

    def __init__(self) -> None:
        self._frames = self._steps = 0
        self._is_video = False
        self._seconds = -math.inf
        self._log_factor, self._way = 0.0, FIRST_WEIGHT
        self._deviation: float | None = None
        self._last_deviation: float | None = None

    def update(self, step: Step | None, seconds: float, deviation: float | None) -> Scale:
        """Take a frame's step, if it has one, and the model's deviation. Return its scale."""
        has_leapt, self._seconds = seconds - self._seconds > LEAP, seconds
        before, self._last_deviation = self._last_deviation, deviation
        self._frames += 1
        if has_leapt or (step and step.is_first):
            self._steps, self._log_factor, self._way = 0, 0.0, FIRST_WEIGHT
            self._is_video = False
        if has_leapt or step is None:
            return Scale(deviation=deviation)
        if not self._steps:
            self._deviation = before or deviation
        self._steps += 1
        self._average(step, deviation)
        begins_well = self._frames == 2 and step.travel < LONGEST_FIRST_STEP
        self._is_video |= begins_well or self._steps >= STEPS_OF_A_VIDEO
        if not self._is_video:
            return Scale(deviation=deviation)
        # The farther the average lies from the model's own scale, the more of it may be drift.
        widened = self._deviation and math.hypot(self._deviation, self._log_factor / 2)
        return Scale(math.exp(self._log_factor), "model", STEADY, widened)

    def _average(self, step: Step, deviation: float | None) -> None:
        """Carry the factor to the step's frame, and move it a little toward the model's own."""
        self._log_factor += step.frame.log_scale_drift - step.previous.log_scale_drift
        way = step.travel + WAY_AT_REST * step.seconds
        self._way = min(self._way + way, max(WINDOW, way))
        gain = way / self._way
        self._log_factor *= math.pow(1 - gain, 1 + (self._log_factor / FAR) ** 2)
        # Neighbouring frames share their error, so its deviation is averaged and does not shrink.
        if deviation is not None and self._deviation is not None:
            self._deviation += gain * (deviation - self._deviation)
