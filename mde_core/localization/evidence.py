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
MOST_SUPPORT = 25.0  # Support is the sum of advantages over views.
VIEWS_A_FRAME = 0.5  # At most, for support, since one search can miss a rival.

MARGIN = 8.0  # The leader's least lead over every other place.
TO_START, TO_GO_ON = 14.0, 5.0  # The support and advantage that tracking needs.
CLEAR_ADVANTAGE = 11.0  # With full support, an advantage that no rival will soon make up.
REFUTED = -7.0  # An advantage that stops tracking at once.
LARGEST_SURPRISE = 18.0  # What is added to TO_START for a place that the scope can hardly reach.

# Airways are alike, so even in another patient's CT the leader is often a little ahead.
FIT_CHANCE = 4.0  # The advantage that speaks neither for the CT nor against it.
WORST_VIEW = -5.0  # A view of a tool or of bare wall must not count for much against the CT.
# The evidence's bounds, and the levels at which tracking stops and the CT is said not to fit.
MOST_FIT, DOUBTFUL, MISFIT, LEAST_FIT = 400.0, -30.0, -80.0, -100.0
PROVEN = 100.0  # The evidence from which the CT is beyond doubt.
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
    advantages = _advantages(bank)
    costs = bank.frame_costs + prior_costs
    costs = np.minimum(costs - costs.min(), 2 * LARGEST_ADVANTAGE)
    costs = bank.costs + (views + VIEWS_A_SECOND * seconds) * costs
    mirrored = bank.mirrored
    costs = np.minimum(costs - costs[~mirrored].min(), HIGHEST_COST)
    fresh = 1 - np.exp(-seconds / ADVANTAGE_MEMORY)
    return replace(
        bank,
        costs=np.where(mirrored, HIGHEST_COST, costs),
        support=(bank.support + min(views, VIEWS_A_FRAME) * advantages).clip(0, MOST_SUPPORT),
        advantages=bank.advantages + fresh * (advantages - bank.advantages),
    )


def _advantages(bank: Hypotheses) -> Array:
    """Return each one's advantage on the latest frame alone."""
    rivals = np.where(near(bank.poses, bank.poses), np.inf, bank.frame_costs).min(axis=1)
    return np.asarray((rivals - bank.frame_costs).clip(-LARGEST_ADVANTAGE, LARGEST_ADVANTAGE))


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
    finding it here.
    """
    behind = bank.costs + np.maximum(bank.frame_costs - bank.frame_costs[0], 0)
    if (behind[~bank.resembling(bank.poses[0])] < MARGIN).any():
        return "several places fit about equally well"
    if bank.advantages[0] < REFUTED:
        return "the view no longer fits the CT here"
    needed = TO_GO_ON if goes_on else TO_START + min(surprise, LARGEST_SURPRISE)
    # A still scope gathers no support, but its one view counts.
    support = max(bank.support[0], VIEWS_A_FRAME * bank.advantages[0])
    if support + bank.advantages[0] < needed:
        return "no place fits better than chance"
    return ""


def leads_clearly(bank: Hypotheses) -> bool:
    """Whether the leader of a sorted bank has been far ahead of every other place lately."""
    return bool(bank.support[0] >= MOST_SUPPORT and bank.advantages[0] > CLEAR_ADVANTAGE)


class CtFit:
    """The running evidence that the video shows the CT's airway, and not another or its mirror."""

    def __init__(self) -> None:
        self.fits = True
        self._evidence = 0.0
        self._mirror_advantage = 0.0

    @property
    def is_proven(self) -> bool:
        return self._evidence > PROVEN

    def doubt(self) -> str:
        """Say why no pose in this CT can be trusted, or return "" if one can."""
        if self.fits:
            return "" if self._evidence > DOUBTFUL else "the video has not matched the CT lately"
        if self._mirror_advantage > LARGEST_ADVANTAGE / 2:
            return "the CT or the video seems to be mirrored"
        return "the video does not fit this CT"

    def update(self, bank: Hypotheses, views: float) -> None:
        """Add a frame that is worth `views`. `bank` is sorted, with its leader first."""
        advantage = max(float(_advantages(bank)[0]), WORST_VIEW)
        self._evidence += views * (advantage - FIT_CHANCE)
        self._evidence = min(max(self._evidence, LEAST_FIT), MOST_FIT)
        self.fits = self._evidence > (MISFIT if self.fits else 0)
        if (mirrored := bank.mirrored).any():
            advantage = float(bank.frame_costs[~mirrored].min() - bank.frame_costs[mirrored].min())
            self._mirror_advantage += (advantage - self._mirror_advantage) * views / MIRROR_MEMORY
