"""Changes to a batch that keep each sample consistent with a real camera."""

import math
from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from mde_core.train.data.batch import Batch, Draws
from mde_core.train.data.processing import processed
from mde_core.utils.arrays import Array

Augmentation = Callable[[Batch, Draws], Batch]
MOST_ZOOM = 1.25


def mirrored(batch: Batch, draws: Draws) -> Batch:
    """One of the square's eight symmetries. Angles still grow to the right and downward."""
    transposed, *flipped = (draws.chance(0.5) for _ in range(3))

    def moved(planes: Tensor) -> Tensor:
        planes = torch.where(transposed, planes.mT, planes)
        planes = torch.where(flipped[0], planes.flip(3), planes)
        return torch.where(flipped[1], planes.flip(2), planes)

    rays = moved(batch.rays)
    angles = torch.where(transposed, rays[:, :2].flip(1), rays[:, :2])
    angles = torch.where(torch.cat(flipped, dim=1), -angles, angles)
    return replace(
        batch,
        image=moved(batch.image.permute(0, 3, 1, 2)).permute(0, 2, 3, 1).contiguous(),
        rays=torch.cat([angles, rays[:, 2:]], dim=1),
        depth=moved(batch.depth[:, None])[:, 0],
        instrument=None if batch.instrument is None else moved(batch.instrument[:, None])[:, 0],
    )


def rolled(batch: Batch, draws: Draws) -> Batch:
    """Half of the samples, as a narrower lens sees them once it is turned about its axis.

    The border stays where it is. This needs the equidistant view, whose angles are evenly spaced.
    """
    chosen, turn = draws.chance(0.5), draws.uniform(0, 2 * math.pi)
    angles = batch.rays[:, :2] / (1 + draws.sometimes(0.6, 0, MOST_ZOOM - 1))
    across, down = angles.split(1, dim=1)
    turned = torch.cat(
        [turn.cos() * across - turn.sin() * down, turn.sin() * across + turn.cos() * down], dim=1
    )
    first, last = batch.rays[:, :2, :1, :1], batch.rays[:, :2, -1:, -1:]
    grid = (2 * (turned - first) / (last - first) - 1).permute(0, 2, 3, 1)

    def moved(planes: Tensor, mode: str) -> Tensor:
        return functional.grid_sample(planes.float(), grid, mode, align_corners=True)

    # Inverse depth is finite in an open lumen, and nearly linear across a wall.
    depth = 1 / moved(1 / batch.depth[:, None], "bilinear")
    inside = moved(batch.valid, "bilinear") > 0.999
    rays = torch.cat([angles, batch.valid * inside], dim=1)
    depth = torch.where(chosen, depth.where(rays[:, 2:] > 0, math.nan), batch.depth[:, None])
    if (labels := batch.instrument) is not None:
        turned = moved(labels[:, None], "nearest")[:, 0].to(labels.dtype)
        labels = torch.where(chosen[:, 0], turned.where(rays[:, 2] > 0, -1), labels)
    picture = batch.picture()
    return replace(
        batch,
        rays=torch.where(chosen, rays, batch.rays),
        depth=depth[:, 0],
        instrument=labels,
    ).with_picture(torch.where(chosen, moved(picture, "bicubic"), picture))


def partly_hidden(batch: Batch, draws: Draws) -> Batch:
    """As a mask file hides on-screen text, or an inset covers a corner."""
    side = batch.rays.shape[-1]
    steps = torch.linspace(0, 1, side, device=batch.rays.device)
    spans = (steps - draws.uniform(count=2)).abs() < draws.uniform(0.01, 0.2, 2)
    hidden = spans[:, :1] & spans[:, 1:].mT & draws.chance(0.15)
    return replace(batch, rays=torch.cat([batch.rays[:, :2], batch.valid * ~hidden], dim=1))


def with_paper_faults(batch: Batch, draws: Draws) -> Batch:
    """Each of six faults, one time in ten."""
    faults = _blur, _median_blur, _defocus, _fog, _gamma, _contrast
    chances = draws.uniform(count=len(faults)).flatten(1).tolist()
    images = batch.image.cpu().numpy().copy()
    for image, own in zip(images, chances, strict=True):
        for fault, chance in zip(faults, own, strict=True):
            if chance < 0.1:
                image[:] = fault(image, chance / 0.1)
    inside = batch.valid.permute(0, 2, 3, 1) > 0
    return replace(batch, image=torch.from_numpy(images).to(inside.device) * inside)


AUGMENTATIONS: dict[str, list[Augmentation]] = {
    "scopes": [mirrored, partly_hidden, processed],
    "paper": [mirrored, with_paper_faults],
}


def _pixels(image: Array, at_518: float) -> float:
    return at_518 * len(image) / 518


def _blur(image: Array, strength: float) -> Array:
    return cv2.GaussianBlur(image, (0, 0), _pixels(image, 0.5 + 2.5 * strength))


def _median_blur(image: Array, strength: float) -> Array:
    return cv2.medianBlur(image, 1 + 2 * max(1, round(_pixels(image, 7 * strength))))


def _defocus(image: Array, strength: float) -> Array:
    side = 1 + 2 * max(1, round(_pixels(image, 3 + 7 * strength)))
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))
    return cv2.filter2D(image, -1, disc / disc.sum())


def _fog(image: Array, strength: float) -> Array:
    veil = 0.05 + 0.25 * strength
    return _curved(_blur(image, strength / 2), lambda level: level + veil * (1 - level))


def _gamma(image: Array, strength: float) -> Array:
    return _curved(image, lambda level: level ** (0.8 + 0.4 * strength))


def _contrast(image: Array, strength: float) -> Array:
    return _curved(image, lambda level: 0.5 + (level - 0.5) * (0.8 + 0.4 * strength))


def _curved(image: Array, curve: Callable[[Array], Array]) -> Array:
    return cv2.LUT(image, np.rint(255 * curve(np.arange(256) / 255).clip(0, 1)).astype(np.uint8))
