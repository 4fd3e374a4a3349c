"""Depth Anything V2 (Yang et al., 2024) with a metric output, in three sizes."""

from collections.abc import Iterator
from dataclasses import dataclass

from torch import Tensor, nn

from mde_core.model.card import Architecture
from mde_core.model.dpt import Head
from mde_core.model.network import DepthNetwork
from mde_core.model.vit import Encoder


@dataclass(frozen=True)
class Shape:
    width: int
    taps: tuple[int, ...]
    head_channels: tuple[int, ...]
    head_width: int


SHAPES: dict[Architecture, Shape] = {
    "vits": Shape(384, (2, 5, 8, 11), (48, 96, 192, 384), 64),
    "vitb": Shape(768, (2, 5, 8, 11), (96, 192, 384, 768), 128),
    "vitl": Shape(1024, (4, 11, 17, 23), (256, 512, 1024, 1024), 256),
}


class VitDpt(DepthNetwork):
    """It does not look at the rays, so a trained one knows only the lens that it learnt on."""

    def __init__(self, architecture: Architecture, size: int, max_depth: float) -> None:
        super().__init__()
        shape = SHAPES[architecture]
        self.latent_width, self._max_depth = shape.width, max_depth
        self.encoder = Encoder(shape.width, shape.taps, size)
        self.head = Head(shape.width, shape.head_channels, shape.head_width, size)

    def encode(self, image: Tensor, rays: Tensor, decoded: int) -> tuple[list[Tensor], Tensor]:
        return self.encoder(image, decoded)

    def decode(self, features: list[Tensor], rays: Tensor) -> tuple[Tensor, ...]:
        return (self.head(features) * self._max_depth,)

    def encoder_parameters(self) -> Iterator[nn.Parameter]:
        return self.encoder.parameters()
