"""Starts new hypotheses: anywhere in the tree, in its mirror image, and around the leader."""

from dataclasses import replace

import numpy as np

from mde_core.anatomy.raycast import Raycaster
from mde_core.anatomy.tree import AirwayTree
from mde_core.localization.hypotheses import Hypotheses
from mde_core.localization.library import Shelf
from mde_core.localization.observation import Observation
from mde_core.localization.prior import MotionPrior
from mde_core.localization.registration import moved, register
from mde_core.utils.arrays import Array, length

ANYWHERE, LIKELY, MIRRORED = 5, 6, 9  # How many views of each kind are registered.
VARIANTS, KEPT = 4, 6
STEPS = 4
PRIOR_WEIGHT = 0.25  # The library's costs are flatter than a registration's.
# How far the variants lie from the leader, as after a cough or a slip.
VARIANT_SHIFT, VARIANT_TURN = 0.12, 0.2  # In median ranges, and in radians.
BIRTH_COST = 4.0  # For leaving a smooth path.
SYMMETRIC_SHARE = 0.9  # Of the centre line.


class Search:
    """It takes turns between the CT and its mirror image, so that each call costs the same."""

    def __init__(self, caster: Raycaster, library: list[Shelf], tree: AirwayTree) -> None:
        self._caster, self._library = caster, library
        self._random = np.random.default_rng(0)
        self._turn = 0
        # A symmetric phantom is its own mirror image, which would always fit as well.
        self._images = 1 if is_symmetric(tree) else 2

    def __call__(
        self, seen: Observation, polar: Array, prior: MotionPrior, leader: Hypotheses
    ) -> Hypotheses:
        """Return roughly registered hypotheses. `leader` holds the best one so far, if any."""
        proposed = self._proposed(polar + np.float32(seen.log_scale), prior)
        around = np.repeat(leader.poses, VARIANTS, axis=0)
        size = np.exp(np.median(seen.log_range) + seen.log_scale)
        deviations = np.repeat([VARIANT_SHIFT * size, VARIANT_TURN], 3)
        around = moved(around, self._random.normal(size=(len(around), 6)) * deviations)
        starts = Hypotheses.at(np.concatenate([proposed, around]))
        fits = register(self._caster, seen.thinned(2), starts.poses, starts.information, STEPS)
        born = replace(Hypotheses.at(fits.poses), costs=fits.costs).merged()[:KEPT]
        costs = BIRTH_COST + prior.costs(born.poses)
        if not len(leader):
            return replace(born, costs=costs)
        # A better pose at the leader's place carries on its history.
        is_kin = born.resembling(leader.poses[0])
        return replace(
            born,
            costs=np.where(is_kin, np.minimum(costs, 2 * BIRTH_COST), costs),
            velocities=is_kin[:, None] * leader.velocities,
            support=is_kin * leader.support,
            advantages=is_kin * leader.advantages,
        )

    def _proposed(self, polar: Array, prior: MotionPrior) -> Array:
        shelf, is_mirrored = divmod(self._turn, self._images)
        self._turn = (self._turn + 1) % (self._images * len(self._library))
        propose = self._library[shelf].propose
        if not is_mirrored:
            return propose(polar, ANYWHERE, LIKELY, PRIOR_WEIGHT * prior.node_costs)
        # A mirrored camera sees in the CT what a true one sees in its mirror image.
        poses = propose(polar[:, -np.arange(polar.shape[1])], MIRRORED)
        poses[:, :3, 1] *= -1
        return poses


def is_symmetric(tree: AirwayTree) -> bool:
    """Whether a plane mirrors the centre line into its own lumen, as in a flat phantom."""
    offsets = tree.points - tree.points.mean(axis=0)
    # A plane of symmetry is always a principal one.
    for normal in np.linalg.eigh(offsets.T @ offsets)[1].T:
        mirrored = tree.points - 2 * np.outer(offsets @ normal, normal)
        apart = length(mirrored - tree.points[tree.nearest(mirrored)])
        if (apart < tree.radii).mean() > SYMMETRIC_SHARE:
            return True
    return False
