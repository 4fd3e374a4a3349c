"""The paper's two ways to align the latent vectors of synthetic and real frames."""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn import functional

SYNTHETIC, REAL = 0.0, 1.0


class Discriminator(nn.Sequential):
    """One logit for each latent vector: high for real."""

    def __init__(self, width: int) -> None:
        layers: list[nn.Module] = []
        for inputs, outputs in pairwise((width, 256, 128, 64)):
            norm = nn.BatchNorm1d(outputs, track_running_stats=False)
            layers += [nn.Linear(inputs, outputs), norm, nn.LeakyReLU(0.2)]
        super().__init__(*layers, nn.Linear(64, 1))


def frozen_call(module: nn.Module, inputs: Any) -> Any:
    """Gradients pass through the module to its inputs, and none reach its weights."""
    weights = {name: weight.detach() for name, weight in module.named_parameters()}
    return functional_call(module, weights, (inputs,))


def discriminator_loss(discriminator: nn.Module, synthetic: Tensor, real: Tensor) -> Tensor:
    on_synthetic = _cross_entropy(discriminator(synthetic.detach()), SYNTHETIC)
    return (on_synthetic + _cross_entropy(discriminator(real.detach()), REAL)) / 2


def adversarial_loss(discriminator: nn.Module, real: Tensor) -> Tensor:
    """DIFL: the encoder gains when real frames pass for synthetic."""
    return _cross_entropy(frozen_call(discriminator, real), SYNTHETIC)


def consistency_loss(synthetic: Tensor, real: Tensor) -> Tensor:
    """CON: the vectors of unpaired frames are to point the same way."""
    return 1 - functional.cosine_similarity(synthetic.float(), real.float()).mean()


def _cross_entropy(logits: Tensor, label: float) -> Tensor:
    logits = logits.float()
    return functional.binary_cross_entropy_with_logits(logits, torch.full_like(logits, label))
