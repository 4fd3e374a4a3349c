"""The head that finds instruments, and pictures that hold no depth."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from mde_core.model.card import UNUSABLE


class RecognitionHead(nn.Module):
    def __init__(self, fine: int, scene: int) -> None:
        super().__init__()
        self.local, self.instrument = nn.Conv2d(fine, 16, 3, padding=1), nn.Conv2d(16, 4, 1)
        self.hidden, self.kind = nn.Linear(scene, 64), nn.Linear(64, 1 + len(UNUSABLE))
        nn.init.constant_(self.instrument.get_parameter("bias"), -3)  # Instruments are rare.

    def forward(self, maps: Tensor, scene: Tensor) -> tuple[Tensor, ...]:
        """Probabilities: of an instrument at each pixel, then of each kind in `UNUSABLE`."""
        logits = functional.pixel_shuffle(self.instrument(self.local(maps).relu()).float(), 2)
        logits = functional.interpolate(logits, scale_factor=2.0, mode="bilinear")[:, 0]
        kinds = self.kind(functional.gelu(self.hidden(scene))).float().softmax(dim=1)
        return torch.sigmoid(logits), *kinds.unbind(dim=1)[1:]
