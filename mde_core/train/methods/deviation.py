"""Teaches a network its own error, and widens that until it holds on the validation set."""

import numpy as np
import torch
from torch import Tensor, nn

from mde_core.evaluation.metrics import NEAREST
from mde_core.model.heads import DeviationHead
from mde_core.train.data.batches import spread_over
from mde_core.train.data.samples import Samples

WITHIN_TWO = 0.9545
STEP = 2


def deviation_loss(outputs: tuple[Tensor, ...], truth: Tensor, max_depth: float) -> Tensor:
    """Gaussian negative log-likelihood. Deviations count from 1%, which keeps it positive."""
    terms = [
        (known * (0.5 * (error / deviation).square() + (deviation / 0.01).log())).sum()
        / known.sum().clamp(min=1)
        for error, deviation, known in _errors(outputs, truth, max_depth)
    ]
    return 0.01 * torch.stack(terms).sum()


@torch.no_grad()
def calibrate(network: nn.Module, samples: Samples, max_depth: float) -> None:
    """Sets the widening of a network that is in evaluation mode, if it has that head."""
    head = getattr(network, "deviation_head", None)
    if not isinstance(head, DeviationHead):
        return
    head.widening.fill_(1)
    ratios: tuple[list[Tensor], list[Tensor]] = [], []
    for batch in spread_over(samples, head.widening.device):
        errors = _errors(network(batch.image, batch.rays), batch.depth, max_depth)
        for found, (error, deviation, known) in zip(ratios, errors, strict=True):
            found.append((error / deviation)[known].abs().cpu())
    for index, found in enumerate(ratios):
        # They are never narrowed, since a validation set may happen to be easy.
        if len(every := torch.cat(found).numpy()):
            head.widening[index] = max(float(np.quantile(every, WITHIN_TWO)) / 2, 1)


def _errors(
    outputs: tuple[Tensor, ...], truth: Tensor, max_depth: float
) -> tuple[tuple[Tensor, Tensor, Tensor], ...]:
    """For shape and then scale: the error in log depth, its deviation, and where it is known."""
    depth, shape, scale, *_ = outputs
    depth, shape, truth = (each[:, ::STEP, ::STEP] for each in (depth.detach(), shape, truth))
    known = (truth > NEAREST) & (truth <= max_depth)
    error = (depth / truth).log().where(known, 0)
    counts = known.sum(dim=(1, 2))
    scale_error = error.sum(dim=(1, 2)) / counts.clamp(min=1)
    return (error - scale_error[:, None, None], shape, known), (scale_error, scale, counts > 0)
