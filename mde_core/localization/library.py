"""A library of the CT's views, which proposes poses for a frame anywhere in the tree."""

import numpy as np
from scipy.spatial.transform import Rotation

from mde_core.anatomy.raycast import Raycaster
from mde_core.anatomy.tree import AirwayTree
from mde_core.localization.polar import AZIMUTHS, RAYS, SPOKES, UNIT, precision
from mde_core.localization.registration import FARTHEST, NEAREST
from mde_core.utils.arrays import Array, length, normalized
from mde_core.utils.units import MM

VIEWS_A_POINT, MOST_VIEWS = 24, 36_000
SHELF = 12_000  # The most views that one search compares.
AMPLE = 2.5 * MM  # Airways of a smaller radius get ever fewer views, since few scopes enter them.
OFF_CENTRE = 0.16  # The usual offset of a view along each axis, in radii.
TILT = np.radians(14.0)  # And its usual angle to the centre line.
SHORTLIST = 200


class Shelf:
    """Random views from all over the tree, each a polar image."""

    def __init__(self, caster: Raycaster, tree: AirwayTree, nodes: Array, poses: Array) -> None:
        self._nodes, self._poses, self._radii = nodes, poses, tree.radii[nodes]
        self._views = np.empty((len(RAYS), len(poses)), np.float32)
        for first in range(0, len(poses), 200):
            some = poses[first : first + 200]
            rays = RAYS @ some[:, :3, :3].transpose(0, 2, 1).astype(np.float32)
            ranges = caster.cast_bundles(some[:, :3, 3], rays)[0].clip(NEAREST, FARTHEST)
            self._views[:, first : first + 200] = np.log(ranges.T / UNIT)
        self._norms: dict[int, Array] = {}

    def propose(
        self, polar: Array, anywhere: int, likely: int = 0, node_costs: Array | None = None
    ) -> Array:
        """Return distinct 4 x 4 poses from which the CT looks like a polar image.

        Up to `anywhere` are chosen by their looks alone. Up to `likely` more also take account of
        `node_costs`, which holds a prior cost for each of the tree's points.
        """
        weights, views = precision(len(polar)), self._views[: polar.size]
        if polar.size not in self._norms:
            self._norms[polar.size] = np.einsum("iv,iv->v", weights @ views, views) / 2
        whitened = (weights @ polar.ravel()).reshape(polar.shape)
        rolled = whitened[:, np.arange(SPOKES) - np.arange(SPOKES)[:, None]].transpose(1, 0, 2)
        matches = rolled.reshape(SPOKES, -1) @ views
        costs = self._norms[polar.size] - matches.max(axis=0)
        poses = self._best(costs, matches, anywhere, self._poses[:0])
        if node_costs is None:
            return poses
        return self._best(costs + node_costs[self._nodes], matches, likely, poses)

    def _best(self, costs: Array, matches: Array, count: int, picked: Array) -> Array:
        """Add the cheapest views to `picked`, except those that would register to one of them."""
        best = np.argpartition(costs, min(SHORTLIST, len(costs) - 1))[:SHORTLIST]
        best = best[np.argsort(costs[best])]
        rolls = np.outer(AZIMUTHS[matches[:, best].argmax(axis=0)], [0, 0, 1])
        poses = self._poses[best]
        poses[:, :3, :3] = poses[:, :3, :3] @ Rotation.from_rotvec(rolls).as_matrix()
        reach = 1 * MM + 0.8 * self._radii[best]

        def differs(pose: Array) -> Array:
            near = length(poses[:, :3, 3] - pose[:3, 3]) < reach
            return np.asarray(~near | (poses[:, :3, 0] @ pose[:3, 0] < 0.7))

        left = np.ones(len(poses), bool)
        for pose in picked:
            left &= differs(pose)
        added: list[int] = []
        while len(added) < count and left.any():
            added.append(int(left.argmax()))
            left &= differs(poses[added[-1]])
        return np.concatenate([picked, poses[added]])


def build_library(caster: Raycaster, tree: AirwayTree) -> list[Shelf]:
    """Cast the views. A larger tree gets more shelves, which searches take in turns."""
    random = np.random.default_rng(0)
    share = np.minimum(tree.radii / min(AMPLE, tree.radii.max()), 1) ** 4
    views = min(int(VIEWS_A_POINT * share.sum()), MOST_VIEWS)
    shelves = -(-views // SHELF)
    drawn = np.sort(random.choice(len(share), (shelves, views // shelves), p=share / share.sum()))
    return [Shelf(caster, tree, nodes, _draw_poses(tree, nodes, random)) for nodes in drawn]


def _draw_poses(tree: AirwayTree, nodes: Array, random: np.random.Generator) -> Array:
    """Return a pose at each node. Most look down the lumen, and a few face the wall."""
    offsets, tilts, sides = random.standard_t(4, size=(3, len(nodes), 3))
    offsets = (OFF_CENTRE * offsets).clip(-0.55, 0.55)
    forward = normalized(tree.directions[nodes] + TILT * tilts)
    right = normalized(np.cross(forward, sides))
    poses = np.tile(np.eye(4), (len(nodes), 1, 1))
    poses[:, :3, :3] = np.stack([right, np.cross(forward, right), forward], axis=-1)
    poses[:, :3, 3] = tree.points[nodes] + tree.radii[nodes, None] * offsets
    return poses
