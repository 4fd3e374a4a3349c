"""Depth Anything V2 (Yang et al., 2024) with a metric output: a ViT under a DPT head."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from mde_core.model.card import PATCH, Architecture
from mde_core.model.heads import DeviationHead
from mde_core.model.network import DepthNetwork, places, zero_initialised
from mde_core.model.vit import Encoder


def _conv3(inputs: int, outputs: int, stride: int = 1, bias: bool = True) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, stride, 1, bias=bias)


def _enlarged(features: Tensor, side: int) -> Tensor:
    return functional.interpolate(features, (side, side), mode="bilinear", align_corners=True)


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv1, self.conv2 = _conv3(width, width), _conv3(width, width)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.conv2(self.conv1(features.relu()).relu_())


class Level(nn.Module):
    """Brings one tap to its own resolution, and fuses it with the coarser levels."""

    def __init__(self, index: int, tokens: int, channels: int, width: int) -> None:
        super().__init__()
        self.project = nn.Conv2d(tokens, channels, 1)
        self.resize: nn.Module = nn.Identity()
        if index < 2:
            self.resize = nn.ConvTranspose2d(channels, channels, 4 >> index, 4 >> index)
        elif index == 3:
            self.resize = _conv3(channels, channels, stride=2)
        self.narrow = _conv3(channels, width, bias=False)
        self.skip = Residual(width) if index < 3 else nn.Identity()
        self.refine = Residual(width)
        self.mix = nn.Conv2d(width, width, 1)

    def forward(self, tap: Tensor, coarser: Tensor | None) -> Tensor:
        features = self.skip(self.narrow(self.resize(self.project(tap))))
        if coarser is not None:
            features = features + _enlarged(coarser, features.shape[-1])
        # A 1 x 1 convolution commutes with the enlarging that follows, and costs a quarter here.
        return self.mix(self.refine(features))


class Head(nn.Module):
    def __init__(self, tokens: int, channels: Sequence[int], width: int, size: int) -> None:
        super().__init__()
        self._size = size
        self.levels = nn.ModuleList(Level(n, tokens, channels[n], width) for n in range(4))
        self.conv1, self.conv2 = _conv3(width, width // 2), _conv3(width // 2, 32)
        self.conv3 = nn.Conv2d(32, 1, 1)
        # A new head starts at 15% of its range, where most airway walls are.
        nn.init.constant_(self.conv3.bias, -1.75)  # type: ignore[arg-type]

    def forward(self, taps: list[Tensor]) -> tuple[Tensor, Tensor]:
        """Depth as a share of the range (N x S x S), and the fused maps that it comes from."""
        maps = self.levels[3](taps[3], None)
        for index in (2, 1, 0):
            maps = self.levels[index](taps[index], maps)
        features = self.conv1(_enlarged(maps, 2 * maps.shape[-1]))
        features = self.conv2(_enlarged(features, self._size)).relu_()
        # bfloat16 would round the depth to steps of nearly 1%.
        with torch.autocast(features.device.type, enabled=False):
            return self.conv3(features.float()).sigmoid()[:, 0], maps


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
    """Unless it `takes_rays`, a trained one knows only the lens that it learnt on."""

    def __init__(
        self,
        architecture: Architecture,
        size: int,
        max_depth: float,
        takes_rays: bool = False,
        uncertainty: bool = False,
    ) -> None:
        super().__init__()
        shape = SHAPES[architecture]
        self.latent_width, self._max_depth, self._size = shape.width, max_depth, size
        self.map_widths = (shape.width,) * len(shape.taps)
        self.encoder = Encoder(shape.width, shape.taps, size)
        self.head = Head(shape.width, shape.head_channels, shape.head_width, size)
        self.ray_embedding = zero_initialised(nn.Conv2d(4, shape.width, 1)) if takes_rays else None
        self.deviation_head = DeviationHead(shape.head_width, shape.width) if uncertainty else None

    def encode(self, image: Tensor, rays: Tensor, decoded: int) -> tuple[list[Tensor], Tensor]:
        hint = self.ray_embedding(4 * places(rays, PATCH)) if self.ray_embedding else None
        return self.encoder(image, decoded, hint)

    def decode(self, features: list[Tensor], rays: Tensor) -> tuple[Tensor, ...]:
        share, maps = self.head(features)
        if self.deviation_head is None:
            return (share * self._max_depth,)
        summary = features[-1].mean(dim=(2, 3))
        return share * self._max_depth, *self.deviation_head(maps, summary, self._size)

    def encoder_parameters(self) -> Iterator[nn.Parameter]:
        return self.encoder.parameters()
