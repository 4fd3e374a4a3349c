"""Histogram matching: alignment of the pixels themselves, which has nothing to learn."""

from dataclasses import replace

import torch
from torch import Tensor

from mde_core.train.data.batch import Batch

LEVELS = 256


def matched(synthetic: Batch, real: Batch) -> Batch:
    """Return the synthetic batch with the real batch's histogram in each colour channel.

    All frames share one curve. A curve for each would erase how its contrast depends on its depth.
    """
    own, wanted = _histograms(synthetic), _histograms(real)
    ranks = own.cumsum(dim=1) - own / 2
    curves = torch.searchsorted(wanted.cumsum(dim=1), ranks).clamp(max=LEVELS - 1).byte()
    image = curves[torch.arange(3, device=curves.device), synthetic.image.long()]
    return replace(synthetic, image=image.where(_tissue(synthetic)[..., None], synthetic.image))


def _histograms(batch: Batch) -> Tensor:
    """Return the share of the airway's pixels at each level, as 3 x `LEVELS`."""
    channels = batch.image[_tissue(batch)].long().T
    counts = torch.stack([channel.bincount(minlength=LEVELS) for channel in channels])
    return counts / counts.sum(dim=1, keepdim=True).clamp(min=1)


def _tissue(batch: Batch) -> Tensor:
    """Return N x S x S: True inside the border, but not in frames that were made unusable."""
    inside = batch.valid[:, 0] > 0
    return inside if batch.unusable is None else inside & (batch.unusable == 0)[:, None, None]
