"""How well a frame's depth places the camera: its cloud is registered to the CT's surface."""

from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
import small_gicp
import trimesh

from mde_core.anatomy.meshes import read_surface
from mde_core.evaluation.metrics import has_distance
from mde_core.geometry.camera import Camera
from mde_core.geometry.pose import angle, distance
from mde_core.utils.arrays import Array, normalized, pixel_grid
from mde_core.utils.errors import InputError
from mde_core.utils.units import MM

START_SHIFT, START_TURN = 4 * MM, np.radians(15.0)
SURFACE_SPACING, CLOUD_SPACING = 0.7 * MM, 1 * MM
SAMPLES_ACROSS, DEEPEST, FEWEST_POINTS = 80, 60 * MM, 30
REACHES = (8 * MM, 3 * MM)  # How far apart matched points may lie, in each pass.
FARTHEST_WALL = 40 * MM


class Surface:
    def __init__(self, path: Path) -> None:
        self._path, mesh = path, read_surface(path)
        count = min(int(4 * mesh.area / SURFACE_SPACING**2), 4_000_000)
        points = trimesh.sample.sample_surface(mesh, count, seed=0)[0]
        self._cloud, self._tree = small_gicp.preprocess_points(points, SURFACE_SPACING, 12)

    def check(self, pose: Array) -> None:
        away = self._tree.nearest_neighbor_search(pose[:3, 3])[2] ** 0.5
        if away > FARTHEST_WALL:
            raise InputError(
                f"the camera is {away / MM:.0f} mm from {self._path}. The poses must be "
                "camera-to-world, in metres, in the surface's LPS frame"
            )

    def errors(self, depth: Array, camera: Camera, pose: Array, seed: int) -> tuple[float, float]:
        """Millimetres and degrees from the true `pose`. With no cloud, the start's errors stay."""
        turn, shift = normalized(np.random.default_rng(seed).normal(size=(2, 3)))
        found = pose.copy()
        found[:3, :3] = pose[:3, :3] @ cv2.Rodrigues(START_TURN * turn)[0]
        found[:3, 3] += START_SHIFT * shift
        if len(points := _points(depth, camera)) >= FEWEST_POINTS:
            cloud = small_gicp.preprocess_points(points, CLOUD_SPACING)[0]
            for reach in REACHES:
                found = small_gicp.align(
                    self._cloud,
                    cloud,
                    self._tree,
                    found,
                    max_correspondence_distance=reach,
                    max_iterations=30,
                    translation_epsilon=0.001 * MM,
                ).T_target_source
        return distance(found, pose) / MM, float(np.degrees(angle(found[:3, :3].T @ pose[:3, :3])))


def read_target(path: Path) -> Surface:
    """The sequences of one patient share it."""
    return _surface(path.resolve(), path.stat().st_mtime_ns if path.is_file() else 0)


@lru_cache(maxsize=1)
def _surface(path: Path, version: int) -> Surface:
    return Surface(path)


def _points(depth: Array, camera: Camera) -> Array:
    window, slopes = _sampling(camera.for_frame(*depth.shape[::-1]))
    sampled = depth[window]
    kept = has_distance(sampled) & (sampled < DEEPEST) & ~np.isnan(slopes[..., 0])
    return slopes[kept] * sampled[kept, None]


@lru_cache(maxsize=4)
def _sampling(camera: Camera) -> tuple[tuple[slice, slice], Array]:
    step = max(1, min(camera.width, camera.height) // SAMPLES_ACROSS)
    window = np.s_[step // 2 :: step, step // 2 :: step]
    rays = camera.unproject(pixel_grid(camera.width, camera.height)[window])
    return window, rays / rays[..., 2:]
