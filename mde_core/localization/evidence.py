"""Weighs whether a hypothesis is right, and whether the CT is this patient's.

How well a frame fits says little, since that depends on the model and on the view. What counts is
a hypothesis's advantage: how much better it fits than the best pose anywhere else, in the CT or in
its mirror image. Those decoys show what chance can do with this frame and this model.
"""

from dataclasses import replace

import numpy as np

from mde_core.localization.hypotheses import Hypotheses
from mde_core.utils.arrays import Array
from mde_core.utils.units import MM

# Costs and advantages are negative log likelihoods.
ELSEWHERE, TURNED = 6 * MM, np.radians(35.0)  # A pose that differs by either is a rival.
NEW_VIEW = 0.2  # The change of a polar image, in log range, that makes its errors new ones.
VIEWS_A_SECOND = 1.0  # What a still picture adds to a history's cost.
HIGHEST_COST = 30.0  # That of a jump to anywhere.
LARGEST_ADVANTAGE = 15.0  # No one view proves or refutes more.
ADVANTAGE_MEMORY = 0.15  # In seconds.
CHANCE = 0.0  # The advantage that speaks neither for a hypothesis nor against it.
MOST_SUPPORT = 25.0
FIT_CHANCE = -1.0
MOST_FIT, LEAST_FIT, MISFIT = 100.0, -60.0, -40.0


class Novelty:
    """Counts views. A model repeats its errors while the view stays, so frames prove nothing."""

    def __init__(self) -> None:
        self._key = np.empty(0)
        self._counted = 0.0

    def __call__(self, polar: Array) -> float:
        """Return the share of a new view, from 0 to 1, that this polar image adds."""
        if polar.shape != self._key.shape:
            self._key, self._counted = polar, 0.0
        change = min(float(np.std(polar - self._key)) / NEW_VIEW, 1.0)
        added, self._counted = max(change - self._counted, 0.0), max(change, self._counted)
        if change == 1:
            self._key, self._counted = polar, 0.0
        return added


def weighed(bank: Hypotheses, prior_costs: Array, views: float, seconds: float) -> Hypotheses:
    """Add the latest frame, which is worth `views` and `seconds`, to each one's history."""
    rivals = np.where(bank.near(ELSEWHERE, TURNED), np.inf, bank.frame_costs).min(axis=1)
    advantages = (rivals - bank.frame_costs).clip(-LARGEST_ADVANTAGE, LARGEST_ADVANTAGE)
    costs = bank.frame_costs + prior_costs
    costs = np.minimum(costs - costs.min(), 2 * LARGEST_ADVANTAGE)
    costs = bank.costs + (views + VIEWS_A_SECOND * seconds) * costs
    mirrored = bank.mirrored
    costs = np.minimum(costs - costs[~mirrored].min(), HIGHEST_COST)
    fresh = 1 - np.exp(-seconds / ADVANTAGE_MEMORY)
    return replace(
        bank,
        costs=np.where(mirrored, HIGHEST_COST, costs),
        support=(bank.support + views * (advantages - CHANCE)).clip(0, MOST_SUPPORT),
        advantages=bank.advantages + fresh * (advantages - bank.advantages),
    )


class CtFit:
    """The running evidence that the video shows the CT's airway, and not another or its mirror."""

    def __init__(self) -> None:
        self.evidence = 0.0
        self.fits = True
        self._mirror_advantage = 0.0

    @property
    def is_mirrored(self) -> bool:
        return self._mirror_advantage > LARGEST_ADVANTAGE / 2

    def update(self, bank: Hypotheses, views: float) -> None:
        """`bank` is sorted, with its leader first."""
        self.evidence += views * (bank.advantages[0] - FIT_CHANCE)
        self.evidence = min(max(self.evidence, LEAST_FIT), MOST_FIT)
        self.fits = self.evidence > (MISFIT if self.fits else 0)
        mirrored = bank.mirrored
        if mirrored.any():
            advantage = bank.frame_costs[~mirrored].min() - bank.frame_costs[mirrored].min()
            self._mirror_advantage += 0.1 * views * (advantage - self._mirror_advantage)
