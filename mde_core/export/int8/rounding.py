"""Rounds weights so that the layer's output, not each weight, stays near (Frantar et al., 2023)."""

import torch
from torch import Tensor

from mde_core.export.int8.layer import WEIGHT_LEVELS
from mde_core.utils.arrays import Array

BLOCK = 64


def round_weights(weight: Tensor, covariance: Tensor) -> tuple[Tensor, Tensor]:
    """Whole levels (outputs x inputs), and each output's step. `covariance` is the inputs'."""
    steps = weight.abs().amax(dim=1).clamp(min=1e-12) / WEIGHT_LEVELS
    # The strongest inputs go first, while most others are free to make up for them.
    order = covariance.diagonal().argsort(descending=True)
    inverse = torch.cholesky_inverse(torch.linalg.cholesky(covariance[order][:, order].double()))
    factor = torch.linalg.cholesky(inverse, upper=True)
    spread = (factor / factor.diagonal()[:, None]).float()
    wanted = (weight / steps[:, None]).T[order].contiguous()
    levels = torch.empty_like(wanted)
    for start in range(0, len(wanted), BLOCK):
        end = min(start + BLOCK, len(wanted))
        block = slice(start, end)
        _round_block(wanted[block].numpy(), spread[block, block].numpy(), levels[block].numpy())
        wanted[end:].addmm_(spread[block, end:].T, wanted[block], alpha=-1)
    return levels[order.argsort()].T, steps


def _round_block(wanted: Array, spread: Array, levels: Array) -> None:
    """Leaves the errors in `wanted`. For steps this small, torch's threads would only wait."""
    for row in range(len(wanted)):
        levels[row] = wanted[row].round().clip(-WEIGHT_LEVELS, WEIGHT_LEVELS)
        wanted[row] -= levels[row]
        wanted[row + 1 :] -= spread[row, row + 1 :, None] * wanted[row]
