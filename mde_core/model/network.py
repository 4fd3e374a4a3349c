"""What every depth network offers, and how one gains a layer without changing its depth."""

from collections.abc import Iterator
from typing import TypeVar

import torch
from torch import Tensor, nn

Layer = TypeVar("Layer", bound=nn.Module)


class DepthNetwork(nn.Module):
    """From uint8 RGB (N x S x S x 3) and `ModelView.rays` (N x 3 x S x S) to `ModelCard.outputs`.

    The first is metres (N x S x S).
    """

    latent_width: int
    map_widths: tuple[int, ...]  # Of the first features from `encode`, which are N x C x H x W.

    def encode(self, image: Tensor, rays: Tensor, decoded: int) -> tuple[list[Tensor], Tensor]:
        """What `decode` needs for the first `decoded` images, and every image's latent vector."""
        raise NotImplementedError

    def decode(self, features: list[Tensor], rays: Tensor) -> tuple[Tensor, ...]:
        raise NotImplementedError

    def encoder_parameters(self) -> Iterator[nn.Parameter]:
        raise NotImplementedError

    def forward(self, image: Tensor, rays: Tensor) -> tuple[Tensor, ...]:
        return self.decode(self.encode(image, rays, len(image))[0], rays)


def zero_initialised(layer: Layer) -> Layer:
    for weight in layer.parameters():
        nn.init.zeros_(weight)
    return layer


def places(rays: Tensor, cell: int) -> Tensor:
    """Four numbers that tell each square of `cell` pixels where it looks."""
    middles = rays[:, :, cell // 2 :: cell, cell // 2 :: cell]
    return torch.cat([middles, off_axis_squared(middles)], 1)


def off_axis_squared(rays: Tensor) -> Tensor:
    return rays[:, :1] ** 2 + rays[:, 1:2] ** 2
