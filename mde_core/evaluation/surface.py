"""Scores single frames: how near its true pose each one's depth registers to the CT's wall."""

from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from mde_core.evaluation.methods import Prediction
from mde_core.evaluation.true_poses import FARTHEST_WALL, IN_THE_CT, TruePoses
from mde_core.geometry.camera import Camera
from mde_core.geometry.pose import angle, distance, relative
from mde_core.geometry.warp import DepthWarp
from mde_core.io.sources.source import FrameSource, InputFrame, file_for
from mde_core.utils.arrays import Array, length, normalized
from mde_core.utils.errors import InputError
from mde_core.utils.extras import needs_extra
from mde_core.utils.units import MM
from mde_core.view.frame import DepthFrame
from mde_core.view.model_view import ModelView

START_SHIFT, START_TURN = 4 * MM, np.radians(15.0)
VIEW_SIZE = 192  # Of the grid that true and recorded depth are sampled on.


class LocalizationErrors(NamedTuple):
    """One frame's errors with a method's depth, and with the true depth. NaN if not scored."""

    position_error_mm: float = np.nan
    angle_error_deg: float = np.nan
    truth_position_error_mm: float = np.nan
    truth_angle_error_deg: float = np.nan


class Surface:
    """The wall that frames are registered to, in metres."""

    def __init__(self, path: Path) -> None:
        with needs_extra("localization"):
            from mde_core.anatomy.meshes import read_surface
            from mde_core.anatomy.raycast import Raycaster
        self._path, self._wall = path, read_surface(path)
        self._caster = Raycaster(self._wall)

    def check(self, pose: Array) -> None:
        if (away := length(self._wall.triangles_center - pose[:3, 3]).min()) > FARTHEST_WALL:
            raise InputError(f"the camera is {away / MM:.0f} mm from {self._path}. {IN_THE_CT}")

    def errors(self, frame: DepthFrame | None, pose: Array, seed: int) -> tuple[float, float]:
        """Register a frame from near its true pose, and return the error in mm and degrees.

        With too little depth, the errors of the start remain.
        """
        from mde_core.localization.registration import register_frame

        turn, shift = normalized(np.random.default_rng(seed).normal(size=(2, 3)))
        found = pose.copy()
        found[:3, :3] = pose[:3, :3] @ cv2.Rodrigues(START_TURN * turn)[0]
        found[:3, 3] += START_SHIFT * shift
        if frame and not frame.refusal and (fit := register_frame(self._caster, frame, found)):
            found = fit[0]
        return distance(found, pose) / MM, float(np.degrees(angle(relative(found, pose)[0])))


@lru_cache(maxsize=1)
def _surface(path: Path, version: int) -> Surface:
    """The last one is kept, since the sequences of one patient share it."""
    return Surface(path)


class SurfaceScorer:
    """Holds one source's surface and true poses."""

    def __init__(self, source: FrameSource, surface: Path) -> None:
        self._true_poses = TruePoses(source)
        if not self._true_poses.exist:
            raise InputError(
                f"{source.path}: --surface needs the true poses, in poses.txt or on a bag's topic"
            )
        path = file_for(source, surface)
        self._surface = _surface(path.resolve(), path.stat().st_mtime_ns if path.is_file() else 0)
        self._view: ModelView | None = None
        self._is_checked = False

    def __call__(self, item: InputFrame, predictions: list[Prediction]) -> list[LocalizationErrors]:
        cameras = (item.calibration, *(each.frame.camera for each in predictions if each.frame))
        camera = next((each for each in cameras if isinstance(each, Camera)), None)
        pose = self._true_poses(item).pose
        picture = next((each.picture for each in predictions if each.picture is not None), None)
        if pose is None or camera is None:
            return [LocalizationErrors()] * len(predictions)
        if not self._is_checked:
            self._surface.check(pose)
            self._is_checked = True

        def errors(depth: Array | None, frame: DepthFrame | None = None) -> tuple[float, float]:
            if depth is None:
                return np.nan, np.nan
            if not (frame and frame.camera):
                frame = None
                if picture is not None and not np.isnan(depth).all():
                    frame = self._as_frame(item.rgb, depth, camera, picture)
            return self._surface.errors(frame, pose, item.number)

        # With no picture, every method has dropped the frame, and the camera may not fit it.
        floor = errors(item.truth.depth if item.truth and picture is not None else None)
        return [LocalizationErrors(*errors(each.depth, each.frame), *floor) for each in predictions]

    def _as_frame(self, rgb: Array, depth: Array, camera: Camera, picture: Array) -> DepthFrame:
        """Carry a depth image onto a view's grid, where the registration takes it from."""
        view, source = self._view, camera.for_frame(*picture.shape[::-1])
        if view is None or view.source != source or not np.array_equal(view.picture, picture):
            view = self._view = ModelView(source, picture, VIEW_SIZE)
        warp = _warp(camera.for_frame(*depth.shape[::-1]), view)
        known = np.where(np.isfinite(depth), depth, np.nan).astype(np.float32)
        return DepthFrame(rgb, view, warp(known, np.inf), np.inf)


@lru_cache(maxsize=2)
def _warp(camera: Camera, view: ModelView) -> DepthWarp:
    return DepthWarp(camera, view.camera, view.from_frame.valid)
