"""Gives a stream's frames the scale that their poses show."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from mde_core.frame import DepthFrame
from mde_core.motion.freeze import Freeze
from mde_core.motion.scale import ScaleFilter
from mde_core.motion.sight import Eye
from mde_core.pose.tracking import Tracking


class MotionScaler:
    def __init__(self) -> None:
        self._eye_for = lru_cache(maxsize=1)(Eye)
        self._seconds = -np.inf
        self._filter, self._freeze = ScaleFilter(), Freeze()

    def __call__(self, frame: DepthFrame, tracking: Tracking) -> DepthFrame:
        if frame.camera is None:
            return replace(
                frame, scale=replace(frame.scale, note="poses need the camera's calibration")
            )
        seconds, pose = tracking.seconds, tracking.pose
        if seconds < self._seconds:
            self._filter, self._freeze = ScaleFilter(), Freeze()
        self._seconds = seconds
        sight = self._eye_for(frame.view)(frame)
        if self._freeze(sight, seconds, pose):
            return frame.refused("the picture is frozen while the pose moves")
        scale = self._filter(sight, seconds, pose)
        if scale.source == "model":
            scale = replace(frame.scale, note=scale.note)
        return replace(frame, view_depth=frame.view_depth * np.float32(scale.factor), scale=scale)
