"""Several optimisers as one, each with its own learning-rate schedule, and Muon."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor, nn

Curve = Callable[[float], float]  # From the share of the run that is done, to a share of the rate.
MOMENTUM = 0.92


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


class Muon(torch.optim.Optimizer):
    """Muon (Jordan et al., 2024) for convolutions.

    torch's own takes no convolution weights, and works in bfloat16, which most CPUs emulate.
    """

    def __init__(self, weights: list[nn.Parameter], lr: float, weight_decay: float) -> None:
        super().__init__(weights, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for weight in group["params"]:
            if not (state := self.state[weight]):
                state["velocity"] = torch.zeros_like(weight)
            velocity = state["velocity"].lerp_(weight.grad, 1 - MOMENTUM)
            update = _orthogonalised(weight.grad.lerp(velocity, MOMENTUM).flatten(1))
            # This size gives the update the same RMS as Adam's.
            size = 0.2 * max(update.shape) ** 0.5
            weight.mul_(1 - group["lr"] * group["weight_decay"])
            weight.sub_(update.reshape(weight.shape), alpha=group["lr"] * size)


def _orthogonalised(matrix: Tensor) -> Tensor:
    """Newton-Schulz steps that bring every singular value near 1."""
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(
            matrix, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445
        )
    return matrix
