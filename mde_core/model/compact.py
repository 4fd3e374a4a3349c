"""The compact network: a residual U-Net that is told each pixel's viewing angle.

The first blocks of a pretrained ViT may stand at its waist, as in DPT-Hybrid (Ranftl et al., 2021).
"""

import math
from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional

from mde_core.model.context import CELL, Backbone, Context
from mde_core.model.heads import DeviationHead, RecognitionHead
from mde_core.model.network import DepthNetwork, off_axis_squared, places
from mde_core.utils.units import MM

WIDTHS = (32, 64, 104, 144)
TYPICAL_RANGE = 12 * MM


def _conv(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    padding = (kernel - stride + 1) // 2
    conv = nn.Conv2d(inputs, outputs, kernel, stride, padding, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs))


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = _conv(width, width), _conv(width, width)

    def forward(self, features: Tensor) -> Tensor:
        return (features + self.second(self.first(features).relu_())).relu_()


class Merge(nn.Module):
    """One decoder step: coarse features, enlarged, meet the encoder's and the scene's summary."""

    def __init__(self, coarse: int, fine: int, summary: int) -> None:
        super().__init__()
        self.narrow = _conv(coarse, fine, 1)
        self.gain = nn.Linear(summary, fine)
        self.refine = Residual(fine)

    def forward(self, coarse: Tensor, skip: Tensor, summary: Tensor) -> Tensor:
        enlarged = functional.interpolate(self.narrow(coarse), scale_factor=2.0, mode="bilinear")
        gain = 2 * self.gain(summary).sigmoid()[:, :, None, None]
        return self.refine(enlarged + skip * gain)


class CompactNet(DepthNetwork):
    latent_width, map_widths = WIDTHS[-1], WIDTHS

    def __init__(
        self,
        attention_blocks: int,
        uncertainty: bool,
        recognition: bool = False,
        vit_blocks: int = 0,
        size: int = 128,
    ) -> None:
        super().__init__()
        self._size = size
        entries = [_conv(8, WIDTHS[0], 6, 4), *map(_conv, WIDTHS, WIDTHS[1:], [3] * 3, [2] * 3)]
        self.encoder = nn.ModuleList(
            nn.Sequential(entry, nn.ReLU(inplace=True), Residual(width))
            for entry, width in zip(entries, WIDTHS, strict=True)
        )
        self.backbone = Backbone(WIDTHS[2], vit_blocks, size) if vit_blocks else None
        summary, scene = WIDTHS[-1], sum(WIDTHS) + (Backbone.scene_width if vit_blocks else 0)
        self.summarise = nn.Sequential(nn.Linear(scene, summary), nn.ReLU())
        self.broadcast = nn.Linear(summary, summary)
        self.decoder = nn.ModuleList(
            Merge(WIDTHS[level + 1], WIDTHS[level], summary) for level in (2, 1, 0)
        )
        self.shape_head = nn.Conv2d(WIDTHS[0], 4, 3, padding=1, padding_mode="replicate")
        self.scale_head = nn.Linear(summary, 1)
        nn.init.zeros_(self.shape_head.weight)
        nn.init.zeros_(self.scale_head.weight)
        self.context = Context(WIDTHS[2], attention_blocks) if attention_blocks else None
        self.deviation_head = DeviationHead(WIDTHS[0], summary) if uncertainty else None
        self.recognition_head = RecognitionHead(WIDTHS[0], scene) if recognition else None

    def encode(self, image: Tensor, rays: Tensor, decoded: int) -> tuple[list[Tensor], Tensor]:
        features = torch.cat([_exposure_free(image, rays[:, 2:]), rays, off_axis_squared(rays)], 1)
        features = features.contiguous(memory_format=torch.channels_last)
        skips, seen = [], []
        for level, stage in enumerate(self.encoder):
            features = stage(features)
            if level == 2 and self.backbone:
                picture = image.float() * rays[:, 2, :, :, None]
                features, *seen = self.backbone(picture, features, places(rays, CELL))
            skips.append(features)
        scene = torch.cat([*(maps.mean(dim=(2, 3)) for maps in skips), *seen], dim=1)
        summary = self.summarise(scene)
        return [maps[:decoded] for maps in (*skips, scene, summary)], summary

    def decode(self, features: list[Tensor], rays: Tensor) -> tuple[Tensor, ...]:
        *skips, scene, summary = features
        maps = skips.pop() + self.broadcast(summary)[:, :, None, None]
        scale = self.scale_head(summary).float()
        for level, merge in enumerate(self.decoder):
            maps = merge(maps, skips.pop(), summary)
            if level == 0 and self.context:
                maps, change = self.context(maps, places(rays, CELL))
                scale = scale + change.float()
        shape = functional.pixel_shuffle(self.shape_head(maps).float(), 2)
        # Added straight after the head, OpenVINO 2026.5 would put this in place of an fp16 bias.
        log_range = shape + (scale[:, :, None, None] + math.log(TYPICAL_RANGE))
        log_range = functional.interpolate(log_range, scale_factor=2.0, mode="bilinear")
        # Brightness follows the range along the ray, so that is learnt, and z derived from it.
        depth = (log_range.exp() * off_axis_squared(rays).sqrt().cos().clamp(min=0.05))[:, 0]
        deviations = self.deviation_head(maps, summary, self._size) if self.deviation_head else ()
        recognised = self.recognition_head(maps, scene) if self.recognition_head else ()
        if recognised and deviations and not self.training:
            # Errors on training views say nothing of pictures that are unlike them.
            widening = recognised[-1].clamp(min=1)
            deviations = deviations[0] * widening[:, None, None], deviations[1] * widening
        return depth, *deviations, *recognised

    def encoder_parameters(self) -> Iterator[nn.Parameter]:
        yield from self.encoder.parameters()
        yield from self.backbone.parameters() if self.backbone else ()
        yield from self.summarise.parameters()


def _exposure_free(image: Tensor, valid: Tensor) -> Tensor:
    """Log colour about its mean, which no gain or white balance changes, and plain brightness."""
    colour = image.float().permute(0, 3, 1, 2) / 255
    log = (colour + 0.02).log() * valid
    mean = log.mean(dim=(2, 3), keepdim=True) / (valid.mean(dim=(2, 3), keepdim=True) + 1e-6)
    brightness = (colour[:, :1] + colour[:, 1:2] + colour[:, 2:]) * (4 / 3) - 2
    return torch.cat([2 * (log - mean), brightness], dim=1) * valid
