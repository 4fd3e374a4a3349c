"""DIFL and CON, repaired so that they align the features that the depth is read from.

A level is 2N x P x C: P tokens for each of N synthetic frames, and then of N real ones.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from mde_core.model.network import DepthNetwork
from mde_core.train.methods.alignment import REAL, SYNTHETIC, Discriminator, frozen_call
from mde_core.train.recipe import Adaptation

UNDECIDED = (SYNTHETIC + REAL) / 2
MOST_SIDE = 8  # Larger maps are thinned to this many tokens across, which bounds the cost.


def token_levels(network: DepthNetwork, features: list[Tensor], latent: Tensor) -> list[Tensor]:
    """The patch tokens of each map that the head reads, and last the latent vector."""
    levels = []
    for maps in features[: len(network.map_widths)]:
        thinned = functional.interpolate(maps, min(maps.shape[-1], MOST_SIDE), mode="nearest-exact")
        levels.append(thinned.flatten(2).mT)
    return [*levels, latent[:, None]]


class Discriminators(nn.ModuleList):
    """One for each level. Both domains share a batch, so its normalisation hides no shift."""

    def __init__(self, network: DepthNetwork) -> None:
        super().__init__(map(Discriminator, (*network.map_widths, network.latent_width)))

    def forward(self, levels: list[Tensor]) -> list[Tensor]:
        return [judge(level.flatten(0, 1)) for judge, level in zip(self, levels, strict=True)]


def terms(judges: nn.Module | None, levels: list[Tensor], weights: Adaptation) -> dict[str, Tensor]:
    """The weighted terms, each a mean over the levels."""
    found = {}
    if judges is not None:
        detached = judges([level.detach() for level in levels])
        found["discriminator"] = _cross_entropy(detached, SYNTHETIC, REAL)
        # Domain confusion has its optimum at alignment. With swapped labels the domains swap too.
        confusion = _cross_entropy(frozen_call(judges, levels), UNDECIDED, UNDECIDED)
        found["adversarial"] = weights.adversarial * confusion
    if weights.consistency:
        distances = torch.stack([consistency_loss(level) for level in levels])
        found["consistency"] = weights.consistency * distances.mean()
    return found


def consistency_loss(level: Tensor) -> Tensor:
    """How much farther apart tokens are between the domains than within them.

    This is the energy distance between their directions, as a share of the distances within.
    The paper's CON has only the distances between, which all shrink if the features collapse.
    """
    frames, count, _ = level.shape
    with torch.autocast(level.device.type, enabled=False):
        tokens = level.float().flatten(0, 1)
        directions = functional.normalize(tokens - tokens.mean(dim=0), dim=1)
        distances = (2 - 2 * directions @ directions.T).clamp(min=1e-4).sqrt()
    by_frame = distances.reshape(frames, count, frames, count).mean(dim=(1, 3))
    half = frames // 2
    # Pairs from one frame are left out: they are closer, which would bias a small batch.
    within = by_frame[:half, :half].triu(1).sum() + by_frame[half:, half:].triu(1).sum()
    return by_frame[:half, half:].mean() / (within / (half * (half - 1))) - 1


def _cross_entropy(logits: list[Tensor], first: float, second: float) -> Tensor:
    """The mean over levels, whose first half of logits has one label, and the rest another."""
    losses = []
    for each in logits:
        labels = torch.full_like(each, second, dtype=torch.float)
        labels[: len(each) // 2] = first
        losses.append(functional.binary_cross_entropy_with_logits(each.float(), labels))
    return torch.stack(losses).mean()
