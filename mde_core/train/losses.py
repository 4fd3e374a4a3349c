"""The supervised loss, on log depth so that near and far walls count alike."""

import torch
from torch import Tensor

from mde_core.train.recipe import Loss

# Labels beyond the range are clamped this far past it, so that they read as out of range.
OVERSHOOT = 1.5


def depth_loss(depth: Tensor, truth: Tensor, max_depth: float, weights: Loss) -> Tensor:
    """`depth` and `truth` are N x H x W metres, and `truth` is NaN where unknown."""
    known = truth.isfinite().float()
    error = (depth / truth.nan_to_num(1.0).clamp(max=OVERSHOOT * max_depth)).log() * known
    scale_error = _frame_means(error, known)[:, None, None]
    metric = _frame_means(error.abs(), known)
    shape = _frame_means((error - scale_error).abs() * known, known)
    gradient = sum(
        _slope_error(error[:, ::step, ::step], known[:, ::step, ::step]) for step in (2, 4)
    )
    return torch.mean(
        weights.metric * metric + weights.shape * shape + weights.gradient * gradient / 2
    )


def _frame_means(values: Tensor, known: Tensor) -> Tensor:
    return values.sum(dim=(1, 2)) / known.sum(dim=(1, 2)).clamp(min=1)


def _slope_error(error: Tensor, known: Tensor) -> Tensor:
    down, across = known[:, 1:] * known[:, :-1], known[:, :, 1:] * known[:, :, :-1]
    vertical = _frame_means(error.diff(dim=1).abs() * down, down)
    return vertical + _frame_means(error.diff(dim=2).abs() * across, across)
