"""CUT's ResNet generator (Park et al., 2020), for pictures of any size."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from mde_core.model.card import TranslatorCard
from mde_core.model.network import zero_initialised


def conv_norm(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2, bias=False)
    # One group for each channel is instance normalisation, with faster kernels.
    return nn.Sequential(conv, nn.GroupNorm(outputs, outputs))


def to_signed(image: Tensor) -> Tensor:
    """N x H x W x 3 levels to N x 3 x H x W in [-1, 1]."""
    return image.float().permute(0, 3, 1, 2) / 127.5 - 1


def to_levels(signed: Tensor) -> Tensor:
    return (signed.clamp(-1, 1).permute(0, 2, 3, 1) + 1) * 127.5


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = conv_norm(width, width), conv_norm(width, width)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.second(self.first(features).relu())


class Generator(nn.Module):
    """It adds a change to its input and starts at none, so walls stay where the labels are."""

    def __init__(self, card: TranslatorCard) -> None:
        super().__init__()
        self.card, width = card, card.width
        self.down = nn.ModuleList(
            [conv_norm(3, width, 7), *(conv_norm(n * width, 2 * n * width, 3, 2) for n in (1, 2))]
        )
        self.blocks = nn.ModuleList(Block(4 * width) for _ in range(card.blocks))
        self.up = nn.ModuleList(conv_norm(2 * n * width, n * width) for n in (2, 1))
        self.paint = zero_initialised(nn.Conv2d(width, 3, 7, padding=3))
        self._middle = (card.blocks + 1) // 2
        self.tap_widths = (3, 2 * width, 4 * width, 4 * width, 4 * width)

    def encode(self, signed: Tensor) -> list[Tensor]:
        """The five layers that PatchNCE compares, from the pixels to the middle block."""
        taps, features = [signed], self.down[0](signed).relu()
        for layer in self.down[1:]:
            taps.append(layer(features))
            features = taps[-1].relu()
        taps.append(features := self.blocks[0](features))
        for block in self.blocks[1 : self._middle]:
            features = block(features)
        return [*taps, features]

    def decode(self, taps: list[Tensor], valid: Tensor) -> Tensor:
        """`valid` (N x 1 x H x W) is 1 on the picture. The border stays as it was."""
        signed, half, *_, features = taps
        for block in self.blocks[self._middle :]:
            features = block(features)
        for layer, like in zip(self.up, (half, signed), strict=True):
            features = layer(_resized(features, like.shape[2:])).relu()
        return signed + 2 * self.paint(features).float().tanh() * valid

    def forward(self, signed: Tensor, valid: Tensor) -> Tensor:
        return self.decode(self.encode(signed), valid)


class Translated(nn.Module):
    """RG-UDA: each frame passes through the generator on its way to the depth network."""

    def __init__(self, translator: Generator, network: nn.Module) -> None:
        super().__init__()
        self.translator, self.network = translator, network

    def forward(self, image: Tensor, rays: Tensor) -> tuple[Tensor, ...]:
        signed, size = to_signed(image), (self.translator.card.size,) * 2
        seen = _resized(signed, size)
        change = self.translator(seen, torch.ones_like(seen[:, :1])) - seen
        translated = signed + _resized(change, signed.shape[2:]) * rays[:, 2:]
        return self.network(to_levels(translated), rays)


def _resized(features: Tensor, size: tuple[int, ...]) -> Tensor:
    return functional.interpolate(features, size, mode="bilinear")
