"""Several optimisers as one, each with its own curve of the learning rate."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor, nn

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
