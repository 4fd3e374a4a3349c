"""Gives a stream's frames the scale that their poses show."""

from dataclasses import replace
from functools import lru_cache

from mde_core.geometry.clock import Clock
from mde_core.geometry.pose import Tracking
from mde_core.odometry.freeze import FreezeDetector
from mde_core.odometry.pyramid import PyramidBuilder
from mde_core.odometry.scale import NO_POSE, ScaleEstimator
from mde_core.view.frame import DepthFrame


class MotionScaler:
    """Rescales each frame's depth, from that frame's pose and the frames before it.

    It starts afresh when time starts again, and when the poses name another parent frame.
    """

    def __init__(self) -> None:
        self._builder_for = lru_cache(maxsize=1)(PyramidBuilder)
        self._clock, self._was_wild = Clock(), False
        self._parent_frame: str | None = None
        self._estimator, self._freeze = ScaleEstimator(), FreezeDetector()

    def __call__(self, frame: DepthFrame, tracking: Tracking) -> DepthFrame:
        if frame.camera is None:
            return _unscaled(frame, "poses need the camera's calibration")
        pose = tracking.pose
        # One frame with a wild stamp finds no pose, and must not cost the others their scale.
        is_wild = pose is None and self._clock.is_far(tracking.seconds) and not self._was_wild
        self._was_wild = is_wild
        if is_wild:
            return _unscaled(frame, NO_POSE)
        parent_frame = self._parent_frame if pose is None else tracking.parent_frame
        if self._clock.restarts(tracking.seconds) or self._parent_frame not in (None, parent_frame):
            self._estimator, self._freeze = ScaleEstimator(), FreezeDetector()
        self._parent_frame = parent_frame
        # A frame that was overtaken looks like a small step back, in which no time passes.
        seconds = self._clock.newest
        pyramid = self._builder_for(frame.view)(frame)
        if self._freeze.is_frozen(pyramid, seconds, pose):
            return frame.refused("the picture is frozen while the pose moves")
        scale = self._estimator.update(pyramid, seconds, pose)
        if scale.source == "model":
            scale = replace(frame.scale, factor=1.0, note=scale.note)
        return frame.rescaled(scale)


def _unscaled(frame: DepthFrame, note: str) -> DepthFrame:
    return replace(frame, scale=replace(frame.scale, note=note))
