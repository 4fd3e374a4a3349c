"""Weighs whether a hypothesis is right, and whether the CT is this patient's.

How well a frame fits says little, since that depends on the model and on the view. What counts is
a hypothesis's advantage: how much better it fits than the best pose anywhere else, in the CT or in
its mirror image. Those decoys show what chance can do with this frame and this model.

Costs, advantages and support are differences of log likelihood.
"""

from dataclasses import replace

import numpy as np

from mde_core.localization.hypotheses import Hypotheses, near
from mde_core.localization.prior import HIGHEST_COST
from mde_core.utils.arrays import Array

NEW_VIEW = 0.2  # The change of a polar image, in log range, that makes its errors new ones.
VIEWS_A_SECOND = 1.0  # What a still picture adds to a history's cost.
LARGEST_ADVANTAGE = 15.0  # No one view proves or refutes more.
ADVANTAGE_MEMORY, BLIND_MEMORY = 0.15, 0.5  # In seconds.
MOST_SUPPORT = 25.0
CHANCE = 0.0

MARGIN = 8.0  # The leader's least lead over every other place.
TO_START, TO_GO_ON = 14.0, 5.0  # The support and advantage that tracking needs.
REFUTED = -7.0  # An advantage that stops tracking at once.
SURPRISE = 0.5

FIT_CHANCE = -1.0  # An advantage that speaks neither for the CT nor against it.
MOST_FIT, MISFIT, LEAST_FIT = 100.0, -45.0, -60.0
MIRROR_MEMORY = 10.0  # In views.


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
    rivals = np.where(near(bank.poses, bank.poses), np.inf, bank.frame_costs).min(axis=1)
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


def faded(bank: Hypotheses, seconds: float) -> Hypotheses:
    """Forget evidence over a time in which the scope moved unseen."""
    kept = np.exp(-seconds / BLIND_MEMORY)
    return replace(
        bank,
        costs=np.where(bank.mirrored, HIGHEST_COST, kept * bank.costs),
        support=kept * bank.support,
        advantages=np.exp(-seconds / ADVANTAGE_MEMORY) * bank.advantages,
    )


def doubt(bank: Hypotheses, goes_on: bool, surprise: float) -> str:
    """Say why the leader of a sorted bank cannot be trusted, or return "" if it can.

    `goes_on` says that it was tracked on the last frame. If not, `surprise` is the prior cost of
    finding it here, in this CT.
    """
    behind = bank.costs + np.maximum(bank.frame_costs - bank.frame_costs[0], 0)
    if (behind[~bank.resembling(bank.poses[0])] < MARGIN).any():
        return "several places fit about equally well"
    if bank.advantages[0] < REFUTED:
        return "the view no longer fits the CT here"
    if bank.support[0] + bank.advantages[0] < (
        TO_GO_ON if goes_on else TO_START + SURPRISE * surprise
    ):
        return "no place fits better than chance"
    return ""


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
        self.evidence += views * (float(bank.advantages[0]) - FIT_CHANCE)
        self.evidence = min(max(self.evidence, LEAST_FIT), MOST_FIT)
        self.fits = self.evidence > (MISFIT if self.fits else 0)
        if (mirrored := bank.mirrored).any():
            advantage = float(bank.frame_costs[~mirrored].min() - bank.frame_costs[mirrored].min())
            self._mirror_advantage += (advantage - self._mirror_advantage) * views / MIRROR_MEMORY
