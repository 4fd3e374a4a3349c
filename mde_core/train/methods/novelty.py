"""Fits a network's measure of how unlike a picture is to those that it learnt from."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from mde_core.model.heads import Novelty
from mde_core.train.data.batch import Batch

SHRINKAGE = 0.2  # A thousand views cannot fix the covariance of hundreds of features.


@torch.no_grad()
def fit_novelty(network: nn.Module, learnt: Iterable[Batch], unseen: Iterable[Batch]) -> None:
    """Fit the head of a network that is in evaluation mode, if it has one."""
    head = next((each for each in network.modules() if isinstance(each, Novelty)), None)
    if head is None:
        return
    scenes = _scenes(network, head, learnt).double()
    mean, spread = scenes.mean(dim=0), scenes.std(dim=0, correction=0)
    spread = spread + 0.1 * spread.mean() + 1e-6  # Some features hardly ever fire.
    standard = (scenes - mean) / spread
    variances, axes = torch.linalg.eigh(standard.T @ standard / len(scenes))
    head.mean.copy_(mean)
    head.whiten.weight.copy_((axes / (variances + SHRINKAGE).sqrt()).T / spread)
    head.whiten.weight /= head(_scenes(network, head, unseen)).median().clamp(min=1e-3)


def _scenes(network: nn.Module, head: Novelty, batches: Iterable[Batch]) -> Tensor:
    scenes: list[Tensor] = []
    with head.register_forward_pre_hook(lambda _, inputs: scenes.append(inputs[0])):
        for batch in batches:
            network(batch.image, batch.rays)
    return torch.cat(scenes)
