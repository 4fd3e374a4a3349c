"""Registers a frame's cloud to the CT's wall with GICP, from a start near the true pose."""

from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
import small_gicp
import trimesh

from mde_core.anatomy.meshes import read_surface
from mde_core.geometry.pose import angle, distance
from mde_core.utils.arrays import Array, normalized
from mde_core.utils.errors import InputError
from mde_core.utils.units import MM

START_SHIFT, START_TURN = 4 * MM, np.radians(15.0)
SURFACE_SPACING, CLOUD_SPACING = 0.7 * MM, 1 * MM
DEEPEST = 60 * MM
FEWEST_POINTS = 30
MATCH_DISTANCES = (8 * MM, 3 * MM)  # How far apart matched points may lie, in each pass.
FARTHEST_WALL = 40 * MM


class Surface:
    """The wall as a cloud with normals, in metres."""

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

    def errors(self, points: Array, pose: Array, seed: int) -> tuple[float, float]:
        """Register N x 3 points, and return the error from the true pose in mm and degrees.

        With too few points, the errors of the start remain.
        """
        turn, shift = normalized(np.random.default_rng(seed).normal(size=(2, 3)))
        found = pose.copy()
        found[:3, :3] = pose[:3, :3] @ cv2.Rodrigues(START_TURN * turn)[0]
        found[:3, 3] += START_SHIFT * shift
        if len(near := points[points[:, 2] < DEEPEST]) >= FEWEST_POINTS:
            cloud = small_gicp.preprocess_points(near.astype(float), CLOUD_SPACING)[0]
            for match_distance in MATCH_DISTANCES:
                found = small_gicp.align(
                    self._cloud,
                    cloud,
                    self._tree,
                    found,
                    max_correspondence_distance=match_distance,
                    max_iterations=30,
                    translation_epsilon=0.001 * MM,
                ).T_target_source
        return distance(found, pose) / MM, float(np.degrees(angle(found[:3, :3].T @ pose[:3, :3])))


def read_target(path: Path) -> Surface:
    """Read a surface. The last one is kept, since the sequences of one patient share it."""
    return _surface(path.resolve(), path.stat().st_mtime_ns if path.is_file() else 0)


@lru_cache(maxsize=1)
def _surface(path: Path, version: int) -> Surface:
    return Surface(path)
