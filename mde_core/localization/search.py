"""Starts new hypotheses: anywhere in the tree, in its mirror image, and around the leader."""

from dataclasses import replace

import numpy as np

from mde_core.anatomy.raycast import Raycaster
from mde_core.localization.hypotheses import Hypotheses
from mde_core.localization.library import ViewLibrary
from mde_core.localization.observation import Observation
from mde_core.localization.prior import MotionPrior
from mde_core.localization.registration import moved, register
from mde_core.utils.arrays import Array
from mde_core.utils.units import MM

PROPOSED, VARIANTS, KEPT = 10, 4, 6
STEPS = 4
PRIOR_WEIGHT = 0.25  # The library's costs are flatter than a registration's.
# How far the variants lie from the leader, as after a cough or a slip.
VARIANT_DEVIATIONS = np.repeat([1.5 * MM, 0.2], 3)
BIRTH_COST = 4.0  # For leaving a smooth path.


class Search:
    """It takes turns between the CT and its mirror image, so that each call costs the same."""

    def __init__(self, caster: Raycaster, library: ViewLibrary) -> None:
        self._caster, self._library = caster, library
        self._random = np.random.default_rng(0)
        self._mirrored = True

    def __call__(
        self, seen: Observation, polar: Array, prior: MotionPrior, leader: Hypotheses
    ) -> Hypotheses:
        """Return roughly registered hypotheses. `leader` holds the best one so far, if any."""
        self._mirrored = not self._mirrored
        node_costs = prior.node_costs() * (0 if self._mirrored else PRIOR_WEIGHT)
        proposed = self._library.propose(
            polar + seen.log_scale, node_costs, PROPOSED, self._mirrored
        )
        around = np.repeat(leader.poses, VARIANTS, axis=0)
        around = moved(around, self._random.normal(size=(len(around), 6)) * VARIANT_DEVIATIONS)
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
