"""What a weighted layer is given, gathered frame by frame."""

import torch
from torch import Tensor, nn
from torch.nn import functional

Weighted = nn.Linear | nn.Conv2d
SAMPLES_PER_FRAME = 1024


class InputStatistics:
    """A forward pre-hook. Keeps each channel's range, and the moments of what the weights meet."""

    def __init__(self, layer: Weighted) -> None:
        channels, inputs = layer.weight.shape[1], layer.weight[0].numel()
        self.low, self.high = torch.full([channels], torch.inf), torch.full([channels], -torch.inf)
        self._count, self._sum, self._products = 0, torch.zeros(inputs), torch.zeros(inputs, inputs)
        self._origin: Tensor | None = None
        self._random = torch.Generator().manual_seed(0)

    def __call__(self, layer: Weighted, arguments: tuple[Tensor]) -> None:
        (inputs,) = arguments
        others = (0, 1) if isinstance(layer, nn.Linear) else (0, 2, 3)
        self.low = torch.minimum(self.low, inputs.amin(others))
        self.high = torch.maximum(self.high, inputs.amax(others))
        rows = self._sampled(layer, inputs)
        if self._origin is None:
            self._origin = rows.mean(dim=0)  # Sums about zero would lose the variance to rounding.
        rows -= self._origin
        self._count += len(rows)
        self._sum += rows.sum(dim=0)
        self._products.addmm_(rows.T, rows)

    def moments(self) -> tuple[Tensor, Tensor]:
        """The mean and the covariance."""
        assert self._origin is not None
        mean = self._sum / self._count
        return self._origin + mean, self._products / self._count - mean.outer(mean)

    def _sampled(self, layer: Weighted, inputs: Tensor) -> Tensor:
        if isinstance(layer, nn.Linear):
            windows, places = inputs, inputs.shape[:2]
        else:
            side, stride = layer.kernel_size[0], layer.stride[0]
            windows = functional.pad(inputs, [int(layer.padding[0])] * 4)
            windows = windows.unfold(2, side, stride).unfold(3, side, stride).movedim(1, 3)
            places = windows.shape[:3]
        chosen = torch.randperm(places.numel(), generator=self._random)[:SAMPLES_PER_FRAME]
        return windows[torch.unravel_index(chosen, places)].flatten(1)
