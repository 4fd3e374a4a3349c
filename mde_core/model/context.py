"""Attention at the compact network's waist, which judges each patch of wall against the others.

It has a few blocks of its own, and may take in the first blocks of DINOv2-small.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from mde_core.model.card import PATCH
from mde_core.model.dpt import SHAPES
from mde_core.model.network import zero_initialised
from mde_core.model.vit import Encoder, resized_positions

HEADS = 4
WIDTH = SHAPES["vits"].width
CELL = 16  # A patch is one cell of the compact network's third map.
SCENE_GAIN = 0.1  # The pooled convolutional features, which it joins, vary by about this.


class ContextBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.proj = nn.Linear(width, 3 * width), zero_initialised(nn.Linear(width, width))
        self.fc1, self.fc2 = (
            nn.Linear(width, 4 * width),
            zero_initialised(nn.Linear(4 * width, width)),
        )
        self._head_width = width // HEADS

    def forward(self, tokens: Tensor) -> Tensor:
        parts = self.qkv(self.norm1(tokens)).reshape(
            tokens.shape[0], -1, 3, HEADS, self._head_width
        )
        query, key, value = parts.permute(2, 0, 3, 1, 4).unbind()
        weights = (query * self._head_width**-0.5 @ key.transpose(2, 3)).softmax(dim=3)
        tokens = tokens + self.proj((weights @ value).transpose(1, 2).flatten(2))
        return tokens + self.fc2(functional.relu(self.fc1(self.norm2(tokens))))


class Context(nn.Module):
    def __init__(self, width: int, blocks: int) -> None:
        super().__init__()
        self.place = zero_initialised(nn.Linear(4, width))
        self.blocks = nn.Sequential(*(ContextBlock(width) for _ in range(blocks)))
        self.scale_head = zero_initialised(nn.Linear(width, 1))

    def forward(self, maps: Tensor, places: Tensor) -> tuple[Tensor, Tensor]:
        """The new maps, and a change of log scale. `places` has four numbers for each cell."""
        tokens = self.blocks(_tokens(maps) + self.place(4 * _tokens(places)))
        return tokens.transpose(1, 2).reshape(maps.shape), 0.2 * self.scale_head(tokens.mean(dim=1))


def _tokens(maps: Tensor) -> Tensor:
    return maps.flatten(2).transpose(1, 2)


class Backbone(nn.Module):
    scene_width = 2 * WIDTH

    def __init__(self, width: int, blocks: int, size: int) -> None:
        super().__init__()
        taps = tuple(sorted({blocks // 3, 2 * blocks // 3, blocks - 1}))
        self.encoder = Encoder(WIDTH, taps, size, CELL)
        self.hint = zero_initialised(nn.Conv2d(width + 4, WIDTH, 1))
        # It starts at nothing, so that a trained network keeps its depth when it takes the ViT in.
        self.readout = nn.Sequential(
            nn.Conv2d(len(taps) * WIDTH, width, 1, bias=False),
            zero_initialised(nn.BatchNorm2d(width)),
        )
        self.standardise = nn.BatchNorm1d(self.scene_width, affine=False)

    def forward(self, image: Tensor, maps: Tensor, places: Tensor) -> tuple[Tensor, Tensor]:
        """`maps` with what the ViT saw added, and a vector that describes the whole scene.

        `places` has four numbers for each cell, which tell the ViT its ray.
        """
        told = torch.cat([maps, 4 * places], dim=1)
        # Frozen blocks then need no backward pass, which is two thirds of their cost.
        is_frozen = self.training and not self.hint.weight.requires_grad
        hint = self.hint(told.detach() if is_frozen else told)
        taps, class_token = self.encoder(image, len(image), hint)
        scene = torch.cat([class_token, taps[-1].mean(dim=(2, 3))], dim=1)
        return maps + self.readout(torch.cat(taps, dim=1)), SCENE_GAIN * self.standardise(scene)


def from_dinov2(tensors: dict[str, Tensor], size: int) -> dict[str, Tensor]:
    """An imported ViT-S's encoder, for `CELL` px patches of a picture `size` px across."""
    # The new patches embed a picture as the old ones would embed it scaled down.
    shrink = functional.interpolate(torch.eye(CELL)[None], PATCH, mode="linear")[0]
    return tensors | {
        "encoder.patches.weight": shrink @ tensors["encoder.patches.weight"].float() @ shrink.T,
        "encoder.positions": resized_positions(tensors["encoder.positions"].float(), size, CELL),
    }
