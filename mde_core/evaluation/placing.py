"""Finds a sequence's surface and true poses, and scores each frame's localization."""

from pathlib import Path

import numpy as np

from mde_core.evaluation.methods import Attempt
from mde_core.geometry.camera import Camera
from mde_core.geometry.pose import is_pose, pose_matrix
from mde_core.geometry.pose_buffer import HandEye
from mde_core.io.sources import sequence
from mde_core.io.sources.source import Input, InputFrame
from mde_core.io.trajectories.feeds import PoseLog
from mde_core.io.trajectories.options import PoseLogOptions
from mde_core.utils.arrays import Array
from mde_core.utils.errors import InputError
from mde_core.utils.extras import needs_extra

Errors = tuple[float, float, float, float]  # Position and angle, and the same with the true depth.
UNPLACED = (np.nan,) * 4


class Placing:
    def __init__(self, source: Input, surface: Path) -> None:
        with needs_extra("localization"):
            from mde_core.evaluation.registration import read_target
        own = source.path / sequence.POSES
        self._log = None
        if own.is_file() and not source.is_bag:
            self._log = PoseLog(own, source.timeline(), HandEye(), PoseLogOptions())
        elif "pose" not in source.topics:
            raise InputError(
                f"{source.path}: --surface needs the true poses, in poses.txt or on a bag's topic"
            )
        self._surface = read_target(surface if surface.is_file() else source.path / surface)
        self._is_checked = False

    def __call__(self, item: InputFrame, attempts: list[Attempt]) -> list[Errors]:
        cameras = (item.calibration, *(attempt.camera for attempt in attempts))
        camera = next((each for each in cameras if isinstance(each, Camera)), None)
        if (pose := self._true_pose(item)) is None or camera is None:
            return [UNPLACED] * len(attempts)
        if not self._is_checked:
            self._surface.check(pose)
            self._is_checked = True

        def errors(depth: Array | None) -> tuple[float, float]:
            return (
                UNPLACED[:2]
                if depth is None
                else self._surface.errors(depth, camera, pose, item.number)
            )

        floor = errors(item.truth.depth if item.truth else None)
        return [(*errors(attempt.depth), *floor) for attempt in attempts]

    def _true_pose(self, item: InputFrame) -> Array | None:
        if self._log:
            return self._log.tracking(item.number).pose
        is_valid = item.pose and is_pose(np.array([*item.pose.position, *item.pose.quaternion]))
        return (
            pose_matrix(item.pose.position, item.pose.quaternion)
            if item.pose and is_valid
            else None
        )
