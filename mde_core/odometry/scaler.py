"""Gives a stream's frames a steady scale, or the scale that their poses show."""

import math
from dataclasses import replace
from functools import lru_cache

from mde_core.geometry.clock import Clock
from mde_core.geometry.pose import Tracking
from mde_core.odometry.freeze import FreezeDetector
from mde_core.odometry.odometry import Odometry
from mde_core.odometry.pose_scale import PoseEstimate, PoseScale
from mde_core.odometry.pyramid import PyramidBuilder
from mde_core.odometry.steady import SteadyScale
from mde_core.view.frame import DepthFrame, Scale

NO_POSE = "no pose lies near the frame's stamp"
UNCALIBRATED = "poses need the camera's calibration"
FROZEN = "the picture is frozen while the pose moves"


class MotionScaler:
    """Rescales each frame's depth, from the frames before it and their poses.

    It starts afresh when time starts again, and when the poses name another parent frame.
    """

    def __init__(self, steady: bool = True) -> None:
        self._is_steady = steady
        self._builder_for = lru_cache(maxsize=1)(PyramidBuilder)
        self._clock, self._was_wild = Clock(), False
        self._parent_frame: str | None = None
        self._odometry = Odometry()
        self._restart()

    def _restart(self) -> None:
        self._odometry.restart()
        self._poses, self._freeze = PoseScale(), FreezeDetector()
        self._interrupt()

    def _interrupt(self) -> None:
        """A refused spell ends the steady scale, and its seconds do not fade that of the poses."""
        self._steady = SteadyScale()
        self._seconds: float | None = None

    def __call__(
        self, frame: DepthFrame, tracking: Tracking | None = None, seconds: float | None = None
    ) -> DepthFrame:
        """Take every frame in turn, refused or not. One with no time is left as it is."""
        seconds = tracking.seconds if tracking else seconds
        if frame.refusal or seconds is None or not (tracking or self._is_steady):
            self._interrupt()
            return frame
        if frame.camera is None:
            return _unscaled(frame, UNCALIBRATED if tracking else "")
        missing = (tracking.missing if tracking else "") or NO_POSE
        if self._is_wild(tracking):
            return _unscaled(frame, missing)
        pose = tracking.pose if tracking else None
        world = tracking.parent_frame if tracking and pose is not None else self._parent_frame
        if self._clock.restarts(seconds) or self._parent_frame not in (None, world):
            self._restart()
        self._parent_frame = world
        # A frame that was overtaken looks like a small step back, in which no time passes.
        seconds = self._clock.newest
        elapsed = 0.0 if self._seconds is None else max(seconds - self._seconds, 0)
        self._seconds, pyramid = seconds, self._builder_for(frame.view)(frame)
        if tracking and self._freeze.is_frozen(pyramid, seconds, pose):
            self._interrupt()
            return frame.refused(FROZEN)
        odometry, step = self._odometry.register(pyramid, seconds, pose), self._odometry.step
        scale = Scale(deviation=frame.scale.deviation)
        if self._is_steady:
            scale = self._steady.update(step, seconds, scale.deviation)
        if tracking or self._parent_frame is not None:
            posed = self._poses.update(step, pose, seconds, elapsed, missing)
            scale = _with(posed, scale) if tracking else scale
        return replace(frame.rescaled(scale), odometry=odometry)

    def _is_wild(self, tracking: Tracking | None) -> bool:
        """One frame with a wild stamp finds no pose, and must not cost the others their scale."""
        is_far = bool(tracking and tracking.pose is None and self._clock.is_far(tracking.seconds))
        self._was_wild = is_far and not self._was_wild
        return self._was_wild


def _with(posed: PoseEstimate, otherwise: Scale) -> Scale:
    """Return the scale from the poses, as far as they have a say."""
    if not posed.weight:
        note = "; ".join(filter(None, [posed.problem, otherwise.note]))
        return replace(otherwise, note=note, problem=posed.problem)
    faded = (1 - posed.weight) * (math.log(otherwise.factor) - posed.log_factor)
    problem = posed.problem and f"fading: {posed.problem}"
    deviation = math.hypot(posed.deviation, faded)
    return Scale(math.exp(posed.log_factor + faded), "pose", problem, deviation, problem)


def _unscaled(frame: DepthFrame, problem: str) -> DepthFrame:
    return replace(frame, scale=replace(frame.scale, note=problem, problem=problem))
