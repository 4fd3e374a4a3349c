"""Muon (Jordan et al., 2024) for the hidden convolutions, and Adam for the rest.

torch's own Muon takes no convolution weights, and works in bfloat16, which most CPUs emulate.
"""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

MOMENTUM = 0.92


class Optimizer:
    def __init__(self, network: nn.Module, weight_decay: float) -> None:
        self._weight_decay = weight_decay
        self._parameters = dict(network.named_parameters())
        self._velocities = {
            name: torch.zeros_like(weight)
            for name, weight in self._parameters.items()
            if weight.ndim == 4 and "head" not in name
        }
        self._others = {n: w for n, w in self._parameters.items() if n not in self._velocities}
        self._adam = torch.optim.Adam(self._others.values(), betas=(0.9, 0.99), fused=True)

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        """Apply the gradients and clear them."""
        self._adam.param_groups[0]["lr"] = learning_rate / 2
        self._adam.step()
        for name, velocity in self._velocities.items():
            weight = self._parameters[name]
            assert weight.grad is not None
            velocity.lerp_(weight.grad, 1 - MOMENTUM)
            update = _orthogonalised(weight.grad.lerp(velocity, MOMENTUM).flatten(1))
            # This size gives the update the same RMS as Adam's.
            size = 0.2 * max(update.shape) ** 0.5
            weight.mul_(1 - learning_rate * self._weight_decay)
            weight.sub_(update.reshape(weight.shape), alpha=learning_rate * size)
        for weight in self._parameters.values():
            weight.grad = None

    def state(self) -> Iterator[tuple[str, Tensor]]:
        for name, velocity in self._velocities.items():
            yield f"{name}/velocity", velocity
        for name, weight in self._others.items():
            for key, value in self._adam.state[weight].items():
                yield f"{name}/{key}", value

    def load_state(self, state: dict[str, Tensor]) -> None:
        for label, value in state.items():
            name, key = label.split("/")
            weight = self._parameters[name]
            if value.shape == weight.shape:
                # The fused step needs the weight's own memory layout.
                value = torch.empty_like(weight).copy_(value)
            if name in self._velocities:
                self._velocities[name] = value
            else:
                self._adam.state[weight][key] = value.to(weight.device)


def _orthogonalised(matrix: Tensor) -> Tensor:
    """Newton-Schulz steps that bring every singular value near 1."""
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(
            matrix, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445
        )
    return matrix
