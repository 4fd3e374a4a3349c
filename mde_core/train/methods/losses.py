"""The supervised losses, on log depth so that near and far walls count alike.

`depth` and `truth` are N x H x W metres, and `truth` is NaN where unknown.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from mde_core.evaluation.metrics import NEAREST, SILOG_LAMBDA
from mde_core.train.recipe import Loss
from mde_core.utils.units import MM

# Labels beyond the range are clamped this far past it, so that they read as out of range.
OVERSHOOT = 1.5


def depth_loss(depth: Tensor, truth: Tensor, max_depth: float, weights: Loss) -> Tensor:
    # A sigmoid can round to zero.
    depth = depth.clamp(min=1e-3 * MM)
    terms = []
    if weights.metric or weights.shape or weights.gradient:
        terms.append(_absolute_errors(depth, truth, max_depth, weights))
    if weights.silog:
        terms.append(weights.silog * silog(depth, truth, max_depth))
    if weights.open_lumen:
        terms.append(weights.open_lumen * open_lumen(depth, truth, max_depth))
    return torch.stack(terms).sum()


def silog(depth: Tensor, truth: Tensor, max_depth: float) -> Tensor:
    """The paper's scale-invariant loss, over the batch's labels from 1 mm to the range."""
    counted = (truth >= NEAREST) & (truth <= max_depth)
    error = (depth / truth.where(counted, 1.0)).log() * counted
    count = counted.sum().clamp(min=1)
    variance = error.square().sum() / count - SILOG_LAMBDA * (error.sum() / count).square()
    return variance.clamp(min=1e-12).sqrt()


def open_lumen(depth: Tensor, truth: Tensor, max_depth: float) -> Tensor:
    """SiLog ignores walls past the range, which would leave the network free to draw them near."""
    return ((max_depth / depth).log().relu() * (truth > max_depth)).mean()


def invariance_loss(depth: Tensor, truth: Tensor, max_depth: float) -> Tensor:
    """How far apart the scales are within each pair of samples, which show the same view."""
    known = (truth <= max_depth).float()
    error = (depth / truth.where(known > 0, 1.0)).log() * known
    scale_errors, answered = _frame_means(error, known), known.amax(dim=(1, 2))
    return ((scale_errors[::2] - scale_errors[1::2]).abs() * answered[::2] * answered[1::2]).mean()


def _absolute_errors(depth: Tensor, truth: Tensor, max_depth: float, weights: Loss) -> Tensor:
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


def instrument_loss(probability: Tensor, label: Tensor) -> Tensor:
    """Cross entropy, and one minus the batch's soft IoU, where `label` is not negative."""
    known, on = label >= 0, label > 0
    entropy = -(torch.where(on, probability, 1 - probability) + 1e-6).log() * known
    shared, either = (probability * on).sum(), (torch.where(on, 1, probability) * known).sum()
    return entropy.mean() + 0.1 * (1 - (shared + 1) / (either + 1))


def screening_loss(probabilities: Sequence[Tensor], unusable: Tensor) -> Tensor:
    """Cross entropy over the kinds of picture. Smoothing keeps the scores from saturating."""
    kinds = torch.stack(list(probabilities), dim=1)
    kinds = torch.cat([1 - kinds.sum(dim=1, keepdim=True), kinds], dim=1)
    return 0.1 * functional.cross_entropy(
        kinds.clamp(min=1e-6).log(), unusable, label_smoothing=0.004
    )
