"""Several optimisers as one, each with its own curve of the learning rate."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Adam, AdamW

from mde_core.train.muon import Muon
from mde_core.train.objective import Objective
from mde_core.train.recipe import Recipe

Curve = Callable[[float], float]  # From the share of the run that is done, to a share of the rate.


class Optimizer:
    def __init__(self, module: nn.Module, parts: list[tuple[torch.optim.Optimizer, Curve]]) -> None:
        self._weights = dict(module.named_parameters())
        self._parts = [part for part, _ in parts]
        self._groups = [
            (group, group["lr"], curve) for part, curve in parts for group in part.param_groups
        ]
        self._owners = {
            weight: part
            for part in self._parts
            for group in part.param_groups
            for weight in group["params"]
        }

    def step(self, progress: float) -> None:
        """Apply the gradients and clear them."""
        for group, rate, curve in self._groups:
            group["lr"] = rate * curve(progress)
        for part in self._parts:
            part.step()
            part.zero_grad()

    def state(self) -> Iterator[tuple[str, Tensor]]:
        for name, weight in self._weights.items():
            if weight in self._owners:
                for key, value in self._owners[weight].state[weight].items():
                    yield f"{name}/{key}", value

    def load_state(self, state: dict[str, Tensor]) -> None:
        for label, value in state.items():
            name, key = label.split("/")
            weight = self._weights[name]
            if value.shape == weight.shape:
                # The fused step needs the weight's own memory layout.
                value = torch.empty_like(weight).copy_(value)
            self._owners[weight].state[weight][key] = value.to(weight.device)


def depth_optimizer(objective: Objective, recipe: Recipe) -> Optimizer:
    schedule, network = recipe.schedule, objective.network
    rate, decay, power = schedule.learning_rate, schedule.weight_decay, schedule.decay_power
    weights = {name: w for name, w in network.named_parameters() if w.requires_grad}
    parts: list[torch.optim.Optimizer]
    if schedule.optimizer == "muon":
        hidden = [weights.pop(n) for n in [*weights] if _is_hidden(n, weights[n])]
        others = Adam(weights.values(), rate / 2, betas=(0.9, 0.99), fused=True)
        parts = [Muon(hidden, rate, decay), others]
    else:
        encoder = dict.fromkeys(network.encoder_parameters())
        head = [weight for weight in weights.values() if weight not in encoder]
        groups: list[dict[str, Any]] = [
            {"params": [*encoder]},
            {"params": head, "lr": rate * schedule.head_rate},
        ]
        parts = [AdamW(groups, rate, weight_decay=decay, fused=True)]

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
