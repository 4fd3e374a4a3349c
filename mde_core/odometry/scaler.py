"""Gives a stream's frames the scale that their poses show."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from mde_core.geometry.clock import Clock
from mde_core.geometry.pose import Tracking
from mde_core.odometry.freeze import Freeze
from mde_core.odometry.pyramid import Eye
from mde_core.odometry.scale import NO_POSE, ScaleFilter
from mde_core.view.frame import DepthFrame


class MotionScaler:
    def __init__(self) -> None:
        self._eye_for = lru_cache(maxsize=1)(Eye)
        self._clock, self._was_stray = Clock(), False
        self._filter, self._freeze = ScaleFilter(), Freeze()

    def __call__(self, frame: DepthFrame, tracking: Tracking) -> DepthFrame:
        if frame.camera is None:
            return _unscaled(frame, "poses need the camera's calibration")
        pose = tracking.pose
        # One frame with a wrong stamp finds no pose, and must not cost the others their scale.
        is_stray = pose is None and self._clock.is_far(tracking.seconds) and not self._was_stray
        self._was_stray = is_stray
        if is_stray:
            return _unscaled(frame, NO_POSE)
        if self._clock.restarts(tracking.seconds):
            self._filter, self._freeze = ScaleFilter(), Freeze()
        # A frame that was overtaken looks like a small step back, in which no time passes.
        seconds = self._clock.newest
        sight = self._eye_for(frame.view)(frame)
        if self._freeze(sight, seconds, pose):
            return frame.refused("the picture is frozen while the pose moves")
        scale = self._filter(sight, seconds, pose)
        if scale.source == "model":
            scale = replace(frame.scale, note=scale.note)
        return replace(frame, view_depth=frame.view_depth * np.float32(scale.factor), scale=scale)


def _unscaled(frame: DepthFrame, note: str) -> DepthFrame:
    return replace(frame, scale=replace(frame.scale, note=note))
