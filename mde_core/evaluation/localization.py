"""Scores localization: how near its true pose each frame's cloud registers to the CT's wall."""

from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mde_core.evaluation.methods import Prediction
from mde_core.geometry.camera import Camera
from mde_core.geometry.cloud import Unprojection
from mde_core.geometry.pose_buffer import HandEye
from mde_core.io.sources import sequence
from mde_core.io.sources.source import FrameSource, InputFrame
from mde_core.io.trajectories.feeds import PoseLog
from mde_core.io.trajectories.options import PoseLogOptions
from mde_core.pipeline.outputs.cloud import point_cloud
from mde_core.utils.arrays import Array
from mde_core.utils.errors import InputError
from mde_core.utils.extras import needs_extra
from mde_core.view.grid import Grid

_grid_of = lru_cache(maxsize=4)(Grid.reduced)
_unprojection_of = lru_cache(maxsize=2)(Unprojection)


class LocalizationErrors(NamedTuple):
    """One frame's errors with a method's depth, and with the true depth. NaN if not scored."""

    position_error_mm: float = np.nan
    angle_error_deg: float = np.nan
    truth_position_error_mm: float = np.nan
    truth_angle_error_deg: float = np.nan


class LocalizationScorer:
    """Holds one source's surface and true poses."""

    def __init__(self, source: FrameSource, surface: Path) -> None:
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

    def __call__(self, item: InputFrame, predictions: list[Prediction]) -> list[LocalizationErrors]:
        cameras = (item.calibration, *(each.frame.camera for each in predictions if each.frame))
        camera = next((each for each in cameras if isinstance(each, Camera)), None)
        if (pose := self._true_pose(item)) is None or camera is None:
            return [LocalizationErrors()] * len(predictions)
        if not self._is_checked:
            self._surface.check(pose)
            self._is_checked = True

        def errors(points: Array | None) -> tuple[float, float]:
            if points is None:
                return np.nan, np.nan
            return self._surface.errors(points, pose, item.number)

        floor = errors(_points(item.truth.depth, camera) if item.truth else None)
        return [LocalizationErrors(*errors(cloud_of(each, camera)), *floor) for each in predictions]

    def _true_pose(self, item: InputFrame) -> Array | None:
        if self._log:
            return self._log.tracking(item.number).pose
        return item.pose.matrix if item.pose else None


def cloud_of(prediction: Prediction, camera: Camera) -> Array | None:
    """Return a prediction's points as N x 3 metres in the optical frame, or None if it was skipped.

    A model's are those that the node publishes on `points`, at its default size, less those
    on instruments.
    """
    if (frame := prediction.frame) and frame.camera:
        cloud = point_cloud(frame, _grid_of(frame.view))
        points = np.stack([cloud[axis] for axis in "xyz"], axis=-1)
        return points[np.isfinite(points).all(axis=-1) & (cloud["instrument"] == 0)]
    if prediction.depth is None:
        return None
    # A frame that was dropped for its size has no depth, and the camera may not fit it.
    is_empty = np.isnan(prediction.depth).all()
    return np.empty((0, 3)) if is_empty else _points(prediction.depth, camera)


def _points(depth: Array, camera: Camera) -> Array:
    return _unprojection_of(camera.for_frame(*depth.shape[::-1])).points(depth)
