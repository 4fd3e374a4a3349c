"""A library of the CT's views, which proposes poses for a frame anywhere in the tree."""

import numpy as np
from scipy.spatial.transform import Rotation

from mde_core.anatomy.raycast import Raycaster
from mde_core.anatomy.tree import AirwayTree
from mde_core.localization.polar import AZIMUTHS, RAYS, SPOKES, UNIT, precision
from mde_core.localization.registration import FARTHEST
from mde_core.utils.arrays import Array, length, normalized
from mde_core.utils.units import MM

VIEWS = 16000
NARROWEST = 1.3 * MM  # The radius of the narrowest airway that a scope enters.
OFF_CENTRE = 0.18  # The deviation of a view's offset along each axis, in radii.
TILT = np.radians(14.0)  # And that of its angle to the centre line.
SHORTLIST = 400


class ViewLibrary:
    """Each view is a polar image of log range, so a roll of the scope only shifts it."""

    def __init__(self, caster: Raycaster, tree: AirwayTree) -> None:
        self._tree = tree
        self.nodes, self._poses = _draw_poses(tree, np.random.default_rng(0))
        self._views = np.empty((len(RAYS), VIEWS), np.float32)
        for first in range(0, VIEWS, 500):
            poses = self._poses[first : first + 500]
            turned = RAYS @ poses[:, :3, :3].transpose(0, 2, 1).astype(np.float32)
            ranges = caster.cast_bundles(poses[:, :3, 3], turned)[0]
            self._views[:, first : first + 500] = np.log(ranges.T.clip(0.1 * MM, FARTHEST) / UNIT)
        self._norms: dict[int, Array] = {}

    def propose(self, polar: Array, node_costs: Array, count: int, mirrored: bool) -> Array:
        """Return up to `count` distinct 4 x 4 poses from which the CT looks like a polar image.

        `node_costs` is the negative log prior of each of the tree's points. `mirrored` asks for
        the poses of a mirrored camera, whose rotations have a determinant of -1.
        """
        if mirrored:
            polar = polar[:, -np.arange(SPOKES)]
        weights = precision(len(polar))
        views = self._views[: polar.size]
        if polar.size not in self._norms:
            self._norms[polar.size] = np.einsum("iv,iv->v", weights @ views, views) / 2
        whitened = (weights @ polar.ravel()).reshape(polar.shape)
        rolled = whitened[:, np.arange(SPOKES) - np.arange(SPOKES)[:, None]].transpose(1, 0, 2)
        matches = rolled.reshape(SPOKES, -1) @ views
        costs = self._norms[polar.size] - matches.max(axis=0) + node_costs[self.nodes]
        best = np.argpartition(costs, SHORTLIST)[:SHORTLIST]
        best = best[np.argsort(costs[best])]
        rolls = np.outer(AZIMUTHS[matches[:, best].argmax(axis=0)], [0, 0, 1])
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
    # Most views look down the lumen, and a few face the wall.
    offsets, tilts, sides = random.standard_t(4, size=(3, VIEWS, 3))
    offsets = (OFF_CENTRE * offsets).clip(-0.55, 0.55)
    forward = normalized(along + TILT * tilts)
    right = normalized(np.cross(forward, sides))
    poses = np.tile(np.eye(4), (VIEWS, 1, 1))
    poses[:, :3, :3] = np.stack([right, np.cross(forward, right), forward], axis=-1)
    poses[:, :3, 3] = tree.points[nodes] + tree.radii[nodes, None] * offsets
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
