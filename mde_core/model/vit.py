"""The DINOv2 encoder (Oquab et al., 2023), for square images of one size."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from mde_core.model.card import PATCH

HEAD_WIDTH = 64
IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(width, 1e-6), nn.LayerNorm(width, 1e-6)
        self.qkv, self.proj = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.fc1, self.fc2 = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.scale1, self.scale2 = nn.Parameter(torch.ones(width)), nn.Parameter(torch.ones(width))
        for layer in (self.qkv, self.proj, self.fc1, self.fc2):
            nn.init.normal_(layer.weight, std=0.02)
            nn.init.zeros_(layer.bias)

    def forward(self, tokens: Tensor, class_token_only: bool = False) -> Tensor:
        heads = self.qkv(self.norm1(tokens)).unflatten(-1, (3, -1, HEAD_WIDTH))
        query, key, value = (part.transpose(1, 2) for part in heads.unbind(2))
        if class_token_only:
            tokens, query = tokens[:, :1], query[:, :, :1]
        attended = functional.scaled_dot_product_attention(query, key, value)
        tokens = tokens + _scaled(self.proj, self.scale1, attended.transpose(1, 2).flatten(2))
        hidden = functional.gelu(self.fc1(self.norm2(tokens)))
        return tokens + _scaled(self.fc2, self.scale2, hidden)


def _scaled(layer: nn.Linear, scale: Tensor, inputs: Tensor) -> Tensor:
    """The layer scale costs less on the weights than on every token."""
    return functional.linear(inputs, layer.weight * scale[:, None], layer.bias * scale)


class Encoder(nn.Module):
    mean: Tensor
    deviation: Tensor

    def __init__(self, width: int, taps: tuple[int, ...], size: int, patch: int = PATCH) -> None:
        super().__init__()
        self.taps, self.side = taps, size // patch
        self.register_buffer("mean", torch.tensor(IMAGENET[0]))
        self.register_buffer("deviation", torch.tensor(IMAGENET[1]))
        self.patches = nn.Conv2d(3, width, patch, patch)
        self.class_token = nn.Parameter(torch.zeros(1, 1, width))
        self.positions = nn.Parameter(0.02 * torch.randn(1, 1 + self.side**2, width))
        self.blocks = nn.ModuleList(Block(width) for _ in range(taps[-1] + 1))
        self.norm = nn.LayerNorm(width, 1e-6)

    def forward(
        self, image: Tensor, decoded: int, hint: Tensor | None = None
    ) -> tuple[list[Tensor], Tensor]:
        """The tapped patch maps of the first `decoded` images, and every last class token.

        `hint` is a map that is added to the embedded patches.
        """
        pixels = ((image.float() / 255 - self.mean) / self.deviation).permute(0, 3, 1, 2)
        tokens = as_tokens(self.patches(pixels), hint, self.class_token) + self.positions
        taps = []
        for index, block in enumerate(self.blocks[:-1]):
            tokens = block(tokens)
            if index in self.taps:
                taps.append(tokens[:decoded])
        latents = []
        if decoded:
            taps.append(self.blocks[-1](tokens[:decoded]))
            latents.append(taps[-1][:, 0])
        if decoded < len(image):
            latents.append(self.blocks[-1](tokens[decoded:], class_token_only=True)[:, 0])
        maps = [self.norm(tap[:, 1:]).unflatten(1, (self.side, self.side)) for tap in taps]
        return [grid.permute(0, 3, 1, 2) for grid in maps], self.norm(torch.cat(latents))


def as_tokens(patches: Tensor, hint: Tensor | None, class_token: Tensor) -> Tensor:
    tokens = (patches if hint is None else patches + hint).flatten(2).transpose(1, 2)
    return torch.cat([class_token.expand(tokens.shape[0], -1, -1), tokens], dim=1)


def resized_positions(positions: Tensor, size: int, patch: int = PATCH) -> Tensor:
    """Position embeddings for another input size."""
    side, width = math.isqrt(positions.shape[1] - 1), positions.shape[2]
    grid = positions[:, 1:].reshape(1, side, side, width).permute(0, 3, 1, 2)
    grid = functional.interpolate(grid, (size // patch,) * 2, mode="bicubic")
    return torch.cat([positions[:, :1], grid.flatten(2).transpose(1, 2)], dim=1)
