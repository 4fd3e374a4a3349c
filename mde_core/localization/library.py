"""A library of the CT's views, which proposes poses for a frame anywhere in the tree."""

from functools import lru_cache

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from mde_core.anatomy.raycast import Raycaster
from mde_core.anatomy.tree import AirwayTree
from mde_core.localization.observation import directions
from mde_core.localization.registration import FARTHEST
from mde_core.utils.arrays import Array, length, normalized
from mde_core.utils.units import MM
from mde_core.view.frame import DepthFrame
from mde_core.view.model_view import ModelView

VIEWS = 16000
NARROWEST = 1.3 * MM  # The radius of the narrowest airway that a scope enters.
OFF_CENTRE = 0.25  # The deviation of a view's offset along each axis, in radii.
TILT = np.radians(16.0)  # And that of its angle to the centre line.
RINGS = np.radians([5.0, 11.0, 18.0, 26.0, 34.0, 43.0])
SPOKES = 24
# How a frame differs from the nearest view, in log range: in scale, smoothly, and ray by ray.
SCALE_ERROR, SMOOTH_ERROR, RAY_ERROR = 0.4, 0.2, 0.25
SMOOTH_WIDTH = np.radians(35.0)
_AZIMUTHS = np.arange(SPOKES) * 2 * np.pi / SPOKES
_ANGLES = RINGS[:, None, None] * np.stack([np.cos(_AZIMUTHS), np.sin(_AZIMUTHS)], axis=-1)


class ViewLibrary:
    """Each view is a polar image of log range, so a roll of the scope only shifts it."""

    def __init__(self, caster: Raycaster, tree: AirwayTree) -> None:
        self._tree = tree
        self.nodes, self._poses = _draw_poses(tree, np.random.default_rng(0))
        rays = directions(_ANGLES).reshape(-1, 3).astype(np.float32)
        self._views = np.empty((VIEWS, len(rays)), np.float32)
        for first in range(0, VIEWS, 500):
            poses = self._poses[first : first + 500]
            turned = rays @ poses[:, :3, :3].transpose(0, 2, 1).astype(np.float32)
            ranges = caster.cast_bundles(poses[:, :3, 3], turned)[0]
            self._views[first : first + 500] = np.log(ranges.clip(0.1 * MM, FARTHEST) / (10 * MM))
        self._norms: dict[int, Array] = {}

    def propose(self, frame: DepthFrame, node_costs: Array, count: int, mirrored: bool) -> Array:
        """Return up to `count` distinct 4 x 4 poses from which the CT looks like the frame.

        `node_costs` is the negative log prior of each of the tree's points. `mirrored` asks for
        the poses of a mirrored camera, whose rotations have a determinant of -1.
        """
        polar = _polar(frame)
        if mirrored:
            polar = polar[:, -np.arange(SPOKES)]
        precision = _precision(len(polar))
        views = self._views[:, : polar.size]
        if polar.size not in self._norms:
            self._norms[polar.size] = np.einsum("vi,vi->v", views @ precision, views) / 2
        whitened = (precision @ polar.ravel()).reshape(polar.shape)
        rolled = np.stack([np.roll(whitened, shift, axis=1).ravel() for shift in range(SPOKES)])
        matches = rolled @ views.T
        costs = self._norms[polar.size] - matches.max(axis=0) + node_costs[self.nodes]
        best = np.argpartition(costs, 400)[:400]
        best = best[np.argsort(costs[best])]
        rolls = np.outer(_AZIMUTHS[matches[:, best].argmax(axis=0)], [0, 0, 1])
        poses = self._poses[best]
        poses[:, :3, :3] = poses[:, :3, :3] @ Rotation.from_rotvec(rolls).as_matrix()
        if mirrored:
            poses[:, :3, 1] *= -1
        return poses[_distinct(poses, self._tree.radii[self.nodes[best]], count)]


def _draw_poses(tree: AirwayTree, random: np.random.Generator) -> tuple[Array, Array]:
    """Return the views' points of the tree, and their poses, which look away from the root."""
    # The many narrow branches would otherwise take all the views.
    share = np.minimum(tree.radii, 4 * MM) ** 2 * (tree.radii >= min(NARROWEST, tree.radii.max()))
    nodes = np.sort(random.choice(len(share), VIEWS, p=share / share.sum()))
    along = tree.directions[nodes]
    offsets, tilts, sides = random.normal(size=(3, VIEWS, 3)).clip(-2.2, 2.2)
    forward = normalized(along + TILT * tilts)
    right = normalized(np.cross(forward, sides))
    poses = np.tile(np.eye(4), (VIEWS, 1, 1))
    poses[:, :3, :3] = np.stack([right, np.cross(forward, right), forward], axis=-1)
    poses[:, :3, 3] = tree.points[nodes] + OFF_CENTRE * tree.radii[nodes, None] * offsets
    return nodes, poses


def _distinct(poses: Array, radii: Array, count: int) -> list[int]:
    """Pick poses in order, and pass over those that a registration would take to an earlier one."""
    left = np.ones(len(poses), bool)
    picked: list[int] = []
    while len(picked) < count and left.any():
        picked.append(first := int(left.argmax()))
        near = length(poses[:, :3, 3] - poses[first, :3, 3]) < 2 * MM + 0.6 * radii[first]
        left &= ~(near & (poses[:, :3, 0] @ poses[first, :3, 0] > 0.7))
    return picked


def _polar(frame: DepthFrame) -> Array:
    """Return the frame's log range on the rings that its picture holds, as rings x spokes."""
    pixels, seen = _ring_pixels(frame.view)
    ranges = (frame.view_depth * frame.view.range_per_depth).ravel()[pixels]
    usable = seen & (ranges > 0) & np.isfinite(ranges)
    if (instrument := getattr(frame, "view_instrument", None)) is not None:
        usable &= ~instrument.ravel()[pixels]
    polar = np.log(np.where(usable, ranges / (10 * MM), 1)).ravel()
    if usable.any() and not usable.all():
        # What is hidden gets its most likely value, given the rest.
        precision, hidden = _precision(len(pixels), 0.05), ~usable.ravel()
        known = precision[hidden][:, ~hidden] @ polar[~hidden]
        polar[hidden] = -np.linalg.solve(precision[hidden][:, hidden], known)
    return np.asarray(polar.reshape(pixels.shape), np.float32)


@lru_cache(maxsize=4)
def _ring_pixels(view: ModelView) -> tuple[Array, Array]:
    """The view's pixel for each spoke of the rings that it mostly holds, and whether it is seen."""
    inside = np.flatnonzero(view.rays[2] > 0)
    angles = view.rays[:2].reshape(2, -1).T[inside]
    apart, nearest = KDTree(angles).query(_ANGLES)
    seen = apart < np.radians(2.0)
    rings = max(int((seen.mean(axis=1) > 0.6).sum()), 2)
    return inside[nearest[:rings]], seen[:rings]


@lru_cache
def _precision(rings: int, ray_error: float | None = None) -> Array:
    """The inverse covariance of the difference between a frame and its nearest view."""
    angles = _ANGLES[:rings].reshape(-1, 2)
    smooth = np.exp(-((length(angles[:, None] - angles) / SMOOTH_WIDTH) ** 2))
    covariance = (
        SCALE_ERROR**2
        + SMOOTH_ERROR**2 * smooth
        + (ray_error or RAY_ERROR) ** 2 * np.eye(len(angles))
    )
    return np.linalg.inv(covariance).astype(np.float32)
