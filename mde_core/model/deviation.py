"""The head that says how far off the depth may be, in its shape and in its scale."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from mde_core.model.silent import silent

TYPICAL_SHAPE, TYPICAL_SCALE = 0.08, 0.2


class DeviationHead(nn.Module):
    """Standard deviations of log depth: one for each pixel, and one for the whole frame."""

    widening: Tensor  # For shape and scale. Validation sets it, as training errors are smaller.

    def __init__(self, fine: int, summary: int) -> None:
        super().__init__()
        self.local, self.scene = nn.Conv2d(fine, 12, 1), nn.Linear(summary, 12)
        self.shape = silent(nn.Conv2d(12, 4, 3, padding=1))
        self.hidden, self.scale = nn.Linear(summary, 32), silent(nn.Linear(32, 1))
        self.register_buffer("widening", torch.ones(2))

    def forward(self, maps: Tensor, summary: Tensor) -> tuple[Tensor, Tensor]:
        # It reads the features and does not shape them, so that it costs the depth nothing.
        maps, summary = maps.detach(), summary.detach()
        local = (self.local(maps) + self.scene(summary)[:, :, None, None]).relu()
        log_shape = functional.pixel_shuffle(self.shape(local).float(), 2)
        log_shape = functional.interpolate(log_shape, scale_factor=2.0, mode="bilinear")[:, 0]
        log_scale = self.scale(self.hidden(summary).relu()).float()[:, 0]
        shape = _bounded(log_shape + math.log(TYPICAL_SHAPE))
        scale = _bounded(log_scale + math.log(TYPICAL_SCALE))
        if self.training:
            return shape, scale
        return shape * self.widening[0], scale * self.widening[1]


def _bounded(log: Tensor) -> Tensor:
    """The exponential, but from 1% to 200%."""
    return 0.01 + 2 * (log - math.log(2)).sigmoid()
