"""Fits an int8 layer to an fp32 one, on the inputs that it was seen to get."""

import torch
from torch import Tensor, nn

from mde_core.export.int8.layer import LEVELS, WEIGHT_LEVELS, Int8Conv
from mde_core.export.int8.statistics import InputStatistics, Weighted
from mde_core.utils.arrays import Array

HEADROOM = 1.1  # For frames that go past the range of these.
SMOOTHING = 0.75  # How much of a channel's excess range moves to the weights (Xiao et al., 2023).
DAMPING = 0.003  # Other frames vary in ways that these do not.
ROUNDING_VARIANCE = 1 / 12
BLOCK = 64


def fit_layer(layer: Weighted, seen: InputStatistics) -> tuple[Int8Conv, float]:
    """The layer in int8, and its error as a share of its output's variance."""
    weight = layer.weight.reshape(*layer.weight.shape[:2], -1)
    gain, offset = _input_scaling(layer, seen, weight)
    gains, offsets = (each.repeat_interleave(weight.shape[2]) for each in (gain, offset))
    mean, covariance = seen.moments()
    output_mean = weight.flatten(1) @ mean + (0 if layer.bias is None else layer.bias)
    weight, covariance = weight.flatten(1) / gains, covariance * gains.outer(gains)
    covariance.diagonal().add_(DAMPING * covariance.diagonal().mean() + ROUNDING_VARIANCE)
    levels, steps = round_weights(weight, covariance)
    bias = output_mean - steps * (levels @ (mean * gains + offsets))

    def variance(weights: Tensor) -> Tensor:
        return (weights @ covariance * weights).sum()

    error = variance(levels * steps[:, None] - weight) + ROUNDING_VARIANCE * weight.square().sum()
    shape = (*layer.weight.shape, 1, 1)[:4]
    levels = levels.reshape(shape).to(torch.int8).contiguous()
    fitted = Int8Conv(layer, gain=gain, offset=offset, levels=levels, steps=steps, bias=bias)
    return fitted, float(error / variance(weight).clamp(min=1e-30))


def _input_scaling(layer: Weighted, seen: InputStatistics, weight: Tensor) -> tuple[Tensor, Tensor]:
    # Padding is added after the rounding, so there a zero must stay one.
    padded = isinstance(layer, nn.Conv2d) and any(layer.padding)
    centre = (seen.low + seen.high) / 2 * (not padded)
    reach = torch.maximum(seen.high - centre, centre - seen.low)
    # A channel that these frames leave quiet may wake on others.
    reach = reach.clamp(min=0.05 * reach.mean().item() + 1e-6)
    strength = weight.square().mean(dim=(0, 2)).sqrt()
    strength = strength.clamp(min=0.05 * strength.mean().item() + 1e-9)
    span = reach**SMOOTHING / strength ** (1 - SMOOTHING)
    gain = LEVELS / (span * (reach / span).max() * HEADROOM)
    return gain, -centre * gain


def round_weights(weight: Tensor, covariance: Tensor) -> tuple[Tensor, Tensor]:
    """Round so that the layer's output, not each weight, stays near (GPTQ: Frantar et al., 2023).

    Returns whole levels (outputs x inputs) and each output's step. `covariance` is the inputs'.
    """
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
