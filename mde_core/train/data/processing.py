"""Pictures as video processors make them, for a model that must serve any scope and phantom.

Pictures are N x 3 x S x S, from 0 to 1, and lengths are shares of their side.
"""

import math
from functools import lru_cache

import torch
from torch import Tensor

from mde_core.train.data.batch import Batch, Draws

# Narrow-band imaging shows green light as red, and blue light as green and blue.
NARROW_BAND = (0.1, 1.1, 0.0), (0.0, 0.25, 0.9), (0.0, 0.1, 0.9)
NOISE_PLANES = 64


def processed(batch: Batch, draws: Draws) -> Batch:
    picture = batch.picture()
    # A processor has one style, so some pictures get a lot of every step and others little.
    strength = draws.uniform(-0.4, 1.6).clamp(0, 1)
    picture = _shaded(picture, draws)
    picture = _coloured(picture, draws, strength)
    picture = _toned(picture, batch.valid, draws, strength)
    picture = picture * _honeycomb(picture.shape[-1], draws)
    picture = picture + _noise(picture, draws)
    sharpening = draws.sometimes(0.45, -1, 1) + draws.sometimes(0.2, 0, 2.5) * strength
    softer = blurred(picture, batch.valid, draws.uniform(0.004, 0.011))
    return batch.with_picture(picture + sharpening * (picture - softer))


def tinted(batch: Batch, draws: Draws) -> Batch:
    """As the same scope shows other tissue. How brightness falls with distance is left alone."""
    picture = batch.picture() * (draws.normal(0.08) + draws.normal(0.04, 3)).exp()
    grey = picture.mean(dim=1, keepdim=True)
    return batch.with_picture(grey + draws.uniform(0.75, 1.3) * (picture - grey))


def blurred(picture: Tensor, valid: Tensor, sigma: Tensor) -> Tensor:
    """A Gaussian blur, of each picture's own width, that takes nothing from beyond the border."""
    steps = torch.linspace(0, 1, picture.shape[-1], device=picture.device)
    # The floor keeps the products out of the denormal range, in which processors crawl.
    kernel = (-0.5 * ((steps - steps[:, None]) / sigma).square()).clamp(min=-20).exp()
    sums = kernel @ torch.cat([picture * valid, valid], dim=1) @ kernel
    return sums[:, :-1] / (sums[:, -1:] + 1e-12)


def _shaded(picture: Tensor, draws: Draws) -> Tensor:
    """Uneven lamps, and a vignette or too much correction of one."""
    steps = torch.linspace(-1, 1, side := picture.shape[-1], device=picture.device).square()
    vignette = (steps + steps[:, None]) * draws.sometimes(0.25, -0.35, 0.12)
    return picture * (vignette + draws.field(side) * draws.sometimes(0.25, 0, 0.12)).exp()


def _coloured(picture: Tensor, draws: Draws, strength: Tensor) -> Tensor:
    narrow = torch.einsum("ij,njyx->niyx", picture.new_tensor(NARROW_BAND), picture)
    picture = torch.where(draws.chance(0.05), narrow, picture)
    # Phantoms come in any colour.
    order = draws.uniform(count=3).argsort(dim=1).expand_as(picture)
    picture = torch.where(draws.chance(0.08), picture.gather(1, order), picture)
    picture = picture * (draws.normal(0.1) + draws.normal(0.07, 3)).exp()
    saturation = draws.uniform(0.6, 1.3) + draws.sometimes(0.45, 0, 1.9) * strength
    grey = picture.mean(dim=1, keepdim=True)
    return grey + saturation * ~draws.chance(0.02) * (picture - grey)


def _toned(picture: Tensor, valid: Tensor, draws: Draws, strength: Tensor) -> Tensor:
    picture = (picture * (1 + draws.sometimes(0.3, -0.6, 1.0) * strength)).clamp(0, 1)
    picture = picture ** (draws.normal(1) * (0.08 + 0.16 * strength)).exp()
    s_curve = picture.square() * (3 - 2 * picture)
    picture = picture + draws.sometimes(0.35, -0.5, 1) * strength * (s_curve - picture)
    surround = blurred(picture.mean(dim=1, keepdim=True), valid, draws.uniform(0.03, 0.15))
    local_contrast = draws.sometimes(0.25, 0, 0.9) * strength
    return picture + local_contrast * (picture.mean(dim=1, keepdim=True) - surround)


def _honeycomb(side: int, draws: Draws) -> Tensor:
    """The gain across a fibrescope's bundle. A fine one shows as its moire."""
    contrast, turn = draws.sometimes(0.06, 0.02, 0.15), draws.uniform(0, math.pi)
    bearings = turn + torch.arange(3, device=turn.device)[:, None, None] * math.pi / 3
    steps = torch.linspace(0, 2 * math.pi, side, device=turn.device) * draws.uniform(25, 110)
    waves = (steps * bearings.cos() + steps.mT * bearings.sin()).cos()
    return 1 + contrast * waves.sum(dim=1, keepdim=True)


def _noise(picture: Tensor, draws: Draws) -> Tensor:
    planes = _noise_planes(picture.shape[-1], picture.device)
    colour, grey = planes[draws.index(NOISE_PLANES)], planes[draws.index(NOISE_PLANES), :1].mT
    return draws.sometimes(0.3, 0, 0.17).square() * (colour * draws.uniform() + grey)


@lru_cache(maxsize=2)
def _noise_planes(side: int, device: torch.device) -> Tensor:
    generator = torch.Generator().manual_seed(0)
    return torch.randn(NOISE_PLANES, 3, side, side, generator=generator).to(device)
