"""The scale from poses: feeds the scale filter, and decides how far its factor may be used."""

from dataclasses import dataclass

import numpy as np

from mde_core.geometry.pose import JUMP, distance
from mde_core.odometry.consistency import JUMPED, NOT_MOVED, ConsistencyCheck
from mde_core.odometry.odometry import Step
from mde_core.odometry.scale_filter import ScaleFilter
from mde_core.utils.arrays import Array

LONGEST_HOLD, WAY_WHILE_HELD = 0.25, 0.2  # Seconds and median ranges, for a slow tracker.
FULL_SECONDS, FADE_SECONDS = 1.0, 0.5  # With no measurement, the factor is kept, and then fades.
# Between frames so many seconds apart, the camera can pass a ring, and the next one fits too.
SPARSE, MIN_SPARSE_NCC = 0.25, 0.45
SPARSE_CAUTION = 4.0  # Then a correction of two deviations is applied by half.
STUCK = "the pose stands still while the picture moves"
NOT_ALIGNED = "the pictures cannot be aligned: they are blurred, too smooth or too far apart"


@dataclass(frozen=True)
class PoseEstimate:
    """What the poses say of one frame's scale."""

    log_factor: float = 0.0
    deviation: float = 0.0
    weight: float = 0.0  # From 1 down to 0, where the poses have no say.
    problem: str = ""  # Why they did not measure this frame.


class PoseScale:
    """Follows one stream of frames, with poses in one world."""

    def __init__(self) -> None:
        self._filter, self._check = ScaleFilter(), ConsistencyCheck()
        self._pose: Array | None = None
        self._held_seconds = self._held_way = self._idle_seconds = 0.0
        self._is_new, self._elapsed = True, np.inf

    def update(
        self, step: Step | None, pose: Array | None, seconds: float, elapsed: float, missing: str
    ) -> PoseEstimate:
        """Take a frame's step, 4 x 4 pose and time, and the seconds since the frame before it.

        `missing` says why there is no pose, if there is none.
        """
        before, self._elapsed = self._elapsed, elapsed or self._elapsed
        is_new, self._is_new = self._is_new, False
        if step:
            self._filter.predict(step)
            if step.is_first:
                self._check.restart(step.keyframe)
        problem = missing if pose is None else self._measure(step, pose, elapsed)
        if self._check.is_refuted:
            self._filter = ScaleFilter()
        self._idle_seconds = self._idle_seconds + elapsed if problem else 0.0
        if doubt := self._check.problem:
            is_sharper = problem and doubt == NOT_MOVED and not (is_new and pose is not None)
            return PoseEstimate(problem=problem if is_sharper or pose is None else doubt)
        weight = min(max(1 - (self._idle_seconds - FULL_SECONDS) / FADE_SECONDS, 0), 1)
        log, deviation = self._filter.estimate(step) if step else self._filter.expect(seconds)
        if min(elapsed, before) > SPARSE:  # One late frame must not jolt a good scale.
            weight *= log**2 / (log**2 + SPARSE_CAUTION * deviation**2)
        return PoseEstimate(log, deviation, weight, problem)

    def _measure(self, step: Step | None, pose: Array, elapsed: float) -> str:
        """Use a pose, or return why it cannot be used."""
        last, self._pose = self._pose, pose
        if last is not None and np.array_equal(pose, last):
            self._held_seconds += elapsed
            self._held_way += step.travel * (step.travel > WAY_WHILE_HELD / 10) if step else 0
            is_stuck = self._held_seconds > LONGEST_HOLD and self._held_way > WAY_WHILE_HELD
            return STUCK if is_stuck else ""
        self._held_seconds = self._held_way = 0.0
        is_next = step is None or step.previous.guess is not None
        if last is not None and is_next and distance(pose, last) > JUMP:
            self._check.count(JUMPED)
            self._check.restart()
            self._filter.lose_position()
            return JUMPED
        if step is None:
            return NOT_ALIGNED
        if elapsed > SPARSE and step.alignment.ncc < MIN_SPARSE_NCC:
            self._check.restart()
            self._filter.lose_position()
            return NOT_ALIGNED
        self._check.update(step)
        self._filter.correct(step, pose)
        return ""
