"""The first blocks of DINOv2-small, between the compact network's encoder and its decoder."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from mde_core.model.card import PATCH
from mde_core.model.silent import silent
from mde_core.model.vit import Encoder, resized_positions
from mde_core.model.vit_dpt import SHAPES

WIDTH = SHAPES["vits"].width
CELL = 16  # A patch is one cell of the compact network's third map.


class Backbone(nn.Module):
    scene_width = 2 * WIDTH

    def __init__(self, width: int, blocks: int, size: int) -> None:
        super().__init__()
        taps = tuple(sorted({blocks // 3, 2 * blocks // 3, blocks - 1}))
        self.encoder = Encoder(WIDTH, taps, size, CELL)
        self.hint = silent(nn.Conv2d(width + 4, WIDTH, 1))
        self.readout = nn.Conv2d(len(taps) * WIDTH, width, 1)

    def forward(self, image: Tensor, maps: Tensor, places: Tensor) -> tuple[Tensor, Tensor]:
        """`maps` with what the ViT saw added, and a vector that describes the whole scene.

        `places` has four numbers for each cell, which tell the ViT its ray.
        """
        hint = self.hint(torch.cat([maps, 4 * places], dim=1))
        taps, class_token = self.encoder(image, len(image), hint)
        scene = torch.cat([class_token, taps[-1].mean(dim=(2, 3))], dim=1)
        return maps + self.readout(torch.cat(taps, dim=1)), scene


def from_dinov2(tensors: dict[str, Tensor], size: int) -> dict[str, Tensor]:
    """An imported ViT-S's encoder, for `CELL` px patches of a picture `size` px across."""
    # The new patches embed a picture as the old ones would embed it scaled down.
    shrink = functional.interpolate(torch.eye(CELL)[None], PATCH, mode="linear")[0]
    return tensors | {
        "encoder.patches.weight": shrink @ tensors["encoder.patches.weight"].float() @ shrink.T,
        "encoder.positions": resized_positions(tensors["encoder.positions"].float(), size, CELL),
    }
