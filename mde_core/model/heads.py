"""A network's extra heads: how far off its depth may be, and what it is looking at."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from mde_core.model.network import zero_initialised
from mde_core.view.recognition import UNUSABLE

TYPICAL_SHAPE, TYPICAL_SCALE = 0.08, 0.2
NOVELTY_FEATURES = 384  # A scene's last ones, which are a backbone's mean patch token.


class DeviationHead(nn.Module):
    """Standard deviations of log depth: one for each pixel, and one for the whole frame."""

    widening: Tensor  # For shape and scale. Validation sets it, as training errors are smaller.

    def __init__(self, fine: int, summary: int) -> None:
        super().__init__()
        self.local, self.scene = nn.Conv2d(fine, 12, 1), nn.Linear(summary, 12)
        self.shape = zero_initialised(nn.Conv2d(12, 4, 3, padding=1))
        self.hidden, self.scale = nn.Linear(summary, 32), zero_initialised(nn.Linear(32, 1))
        self.register_buffer("widening", torch.ones(2))

    def forward(self, maps: Tensor, summary: Tensor, size: int) -> tuple[Tensor, Tensor]:
        # It reads the features and does not shape them, so that it costs the depth nothing.
        maps, summary = maps.detach(), summary.detach()
        local = (self.local(maps) + self.scene(summary)[:, :, None, None]).relu()
        log_shape = functional.pixel_shuffle(self.shape(local).float(), 2)
        log_shape = functional.interpolate(log_shape, (size, size), mode="bilinear")[:, 0]
        log_scale = self.scale(self.hidden(summary).relu()).float()[:, 0]
        shape = _bounded(log_shape + math.log(TYPICAL_SHAPE))
        scale = _bounded(log_scale + math.log(TYPICAL_SCALE))
        if self.training:
            return shape, scale
        return shape * self.widening[0], scale * self.widening[1]


def _bounded(log: Tensor) -> Tensor:
    """The exponential, but from 1% to 200%."""
    return 0.01 + 2 * (log - math.log(2)).sigmoid()


class Novelty(nn.Module):
    """The Mahalanobis distance of a scene from those that were learnt from (Lee et al., 2018).

    It is 0 until it is fitted, and then 1 for a typical view of an unseen airway.
    """

    mean: Tensor

    def __init__(self, scene: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(scene))
        self.whiten = zero_initialised(nn.Linear(scene, scene, bias=False)).requires_grad_(False)

    def forward(self, scene: Tensor) -> Tensor:
        return self.whiten(scene.detach() - self.mean).float().square().mean(dim=1).sqrt()


class RecognitionHead(nn.Module):
    def __init__(self, fine: int, scene: int) -> None:
        super().__init__()
        self._compared = min(scene, NOVELTY_FEATURES)
        self.novelty = Novelty(self._compared)
        self.local, self.instrument = nn.Conv2d(fine, 16, 3, padding=1), nn.Conv2d(16, 4, 1)
        self.hidden, self.kind = nn.Linear(scene, 64), nn.Linear(64, 1 + len(UNUSABLE))
        nn.init.constant_(self.instrument.get_parameter("bias"), -3)  # Instruments are rare.

    def forward(self, maps: Tensor, scene: Tensor) -> tuple[Tensor, ...]:
        """Probabilities: of an instrument at each pixel, then of each kind in `UNUSABLE`.

        The scene's unfamiliarity comes last.
        """
        logits = functional.pixel_shuffle(self.instrument(self.local(maps).relu()).float(), 2)
        logits = functional.interpolate(logits, scale_factor=2.0, mode="bilinear")[:, 0]
        kinds = self.kind(functional.gelu(self.hidden(scene))).float().softmax(dim=1)
        return (
            torch.sigmoid(logits),
            *kinds.unbind(dim=1)[1:],
            self.novelty(scene[:, -self._compared :]),
        )
