"""Patients whose frames are ray-cast depth with a model's kinds of error, so no network runs."""

import cv2
import numpy as np
import pytest

pytest.importorskip("embreex")

import trimesh
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from mde_core.anatomy.ct import CtAirway
from mde_core.anatomy.meshes import isosurface
from mde_core.anatomy.raycast import Raycaster
from mde_core.geometry.camera import Camera
from mde_core.geometry.lens import EQUIDISTANT
from mde_core.localization.localizer import Localizer
from mde_core.localization.observation import directions
from mde_core.sim.tree import procedural_surface
from mde_core.utils.arrays import length, normalized
from mde_core.utils.units import MM
from mde_core.view.frame import DepthFrame
from mde_core.view.model_view import ModelView

SIZE = 48


class Patient:
    """A CT, and a way from its trachea to a far bronchus with a pose every millimetre."""

    def __init__(self, wall):
        self.ct = CtAirway.from_wall(wall)
        tree = self.ct.tree
        route = tree.path_to(int(np.argmax(tree.distances * (tree.radii > 2.5 * MM))))
        self.carina = int((tree.generations[route] == 0).sum())
        centres = gaussian_filter1d(tree.points[route], 3, axis=0, mode="nearest")
        forward = normalized(gaussian_filter1d(tree.directions[route], 5, axis=0, mode="nearest"))
        right = [np.array([0.3, 1.0, 0.1])]
        for axis in forward:
            right.append(normalized(right[-1] - axis * (axis @ right[-1])))
        frames = np.stack([right[1:], np.cross(forward, right[1:]), forward], axis=-1)
        way = np.arange(len(route))[:, None]
        sway = Rotation.from_rotvec(np.sin(way / [9, 13, 25] + 1) * [0.12, 0.12, 1.0]).as_matrix()
        self.poses = np.tile(np.eye(4), (len(route), 1, 1))
        self.poses[:, :3, :3], self.poses[:, :3, 3] = frames @ sway, centres
        self.caster = Raycaster(self.ct.wall)
        narrower = self.ct.wall.vertices - 0.04 * (
            self.ct.wall.vertices - tree.points[tree.nearest(self.ct.wall.vertices)]
        )
        self._living = Raycaster(trimesh.Trimesh(narrower, self.ct.wall.faces, process=False))
        camera = Camera(SIZE, SIZE, 27.0, 27.0, 23.5, 23.5, EQUIDISTANT)
        self.view = ModelView(camera, np.ones((SIZE, SIZE), bool), SIZE)

    def exact_frame(self, pose, factor=1.0):
        """The CT's own depth, which `factor` takes to metres."""
        return self._frame(self._depth(self.caster, pose) / factor)

    def frame(self, place, factor=0.8):
        """What a model sees `place` millimetres along the way, in the narrower patient."""
        error = np.random.default_rng(place // 4).normal(size=(5, 5)) * 0.05
        error = np.exp(cv2.resize(error, (SIZE, SIZE), interpolation=cv2.INTER_CUBIC))
        depth = np.log(self._depth(self._living, self.poses[place]))
        return self._frame(np.exp(cv2.GaussianBlur(depth, (0, 0), 0.6)) * error / factor)

    def _depth(self, caster, pose):
        rays = directions(np.moveaxis(self.view.rays[:2], 0, -1))
        turned = (rays.reshape(-1, 3) @ pose[:3, :3].T).astype(np.float32)
        ranges = caster.cast(pose[:3, 3], turned).distance.clip(max=0.12)
        return ranges.reshape(SIZE, SIZE) * rays[..., 2]

    def _frame(self, depth):
        rgb = np.zeros((SIZE, SIZE, 3), np.uint8)
        return DepthFrame(rgb, self.view, depth.astype(np.float32), 0.1)


@pytest.fixture(scope="session")
def patient():
    return Patient(procedural_surface(np.random.default_rng(1)))


@pytest.fixture(scope="session")
def other_patient():
    return Patient(procedural_surface(np.random.default_rng(2)))


@pytest.fixture
def flat_phantom():
    """Return a maker of round tubes in one plane, from rows of x, z, x, z and radius in mm."""

    def make(*tubes):
        origin = np.array([-45, -12, -12])
        grid = np.moveaxis(np.mgrid[:90, :25, :135], 0, -1) + origin
        inside = np.full(grid.shape[:3], -np.inf)
        for x0, z0, x1, z1, radius in tubes:
            offsets, axis = grid - (x0, 0, z0), np.array([x1 - x0, 0, z1 - z0])
            along = (offsets @ axis / (axis @ axis)).clip(0, 1)
            inside = np.maximum(inside, radius - length(offsets - along[..., None] * axis))
        return Patient(isosurface(inside, np.eye(3) * MM, origin * MM))

    return make


@pytest.fixture(scope="session")
def _localizer(patient):
    return Localizer(patient.ct)


@pytest.fixture
def localizer(_localizer):
    _localizer.reset()
    return _localizer
