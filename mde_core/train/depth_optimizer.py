"""The optimisers and learning rates that a recipe asks for."""

from typing import Any

import torch
from torch import Tensor
from torch.optim import Adam, AdamW

from mde_core.train.methods.objective import Objective
from mde_core.train.optimizer import Curve, Muon, Optimizer
from mde_core.train.recipe import Recipe

PRETRAINED = ("backbone.encoder.", "backbone.hint.")


def depth_optimizer(objective: Objective, recipe: Recipe) -> Optimizer:
    schedule, network = recipe.schedule, objective.network
    rate, decay, power = schedule.learning_rate, schedule.weight_decay, schedule.decay_power
    for name, weight in network.named_parameters():
        if name.startswith(PRETRAINED) and not schedule.backbone_rate:
            weight.requires_grad_(False)
    weights = {name: w for name, w in network.named_parameters() if w.requires_grad}
    # At the others' rate, pretrained blocks would forget what real pictures look like.
    pretrained = [weights.pop(name) for name in [*weights] if name.startswith(PRETRAINED)]
    parts: list[torch.optim.Optimizer]
    if schedule.optimizer == "muon":
        hidden = [weights.pop(n) for n in [*weights] if _is_hidden(n, weights[n])]
        others = Adam(weights.values(), rate / 2, betas=(0.9, 0.99), fused=True)
        parts = [Muon(hidden, rate, decay), others]
    else:
        encoder = dict.fromkeys(w for w in network.encoder_parameters() if w.requires_grad)
        for weight in pretrained:
            del encoder[weight]
        head = [weight for weight in weights.values() if weight not in encoder]
        groups: list[dict[str, Any]] = [
            {"params": [*encoder]},
            {"params": head, "lr": rate * schedule.head_rate},
        ]
        parts = [AdamW(groups, rate, weight_decay=decay, fused=True)]
    if pretrained:
        slow = rate * schedule.backbone_rate
        parts.append(AdamW(pretrained, slow, (0.9, 0.99), weight_decay=decay, fused=True))

    def curve(done: float) -> float:
        if power is not None:
            return (1 - done) ** power
        # A short warm-up, a plateau, then a straight line to zero.
        return min(done / 0.02, 1.0, (1 - done) / 0.7)

    curves: list[tuple[torch.optim.Optimizer, Curve]] = [(part, curve) for part in parts]
    if objective.discriminator is not None:
        own_rate = recipe.adaptation.discriminator_rate
        curves.append((Adam(objective.discriminator.parameters(), own_rate, fused=True), _constant))
    return Optimizer(objective, curves)


def _is_hidden(name: str, weight: Tensor) -> bool:
    return (weight.ndim == 4 and "head" not in name) or (weight.ndim == 2 and ".blocks." in name)


def _constant(_: float) -> float:
    return 1.0
