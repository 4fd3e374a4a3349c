"""Turns some samples into pictures that hold no depth, for the recognition head to learn from."""

import math
from dataclasses import replace
from functools import lru_cache

import torch
from torch import Tensor
from torch.nn import functional

from mde_core.train.data.batch import Batch, Draws
from mde_core.train.data.elsewhere import drawn_scenes, photographs
from mde_core.train.data.processing import blurred

SHARES = 0.08, 0.05, 0.02  # Of the samples, in the order of `UNUSABLE`.
BORES = 0.025


def with_unusable(batch: Batch, draws: Draws) -> Batch:
    picture, valid, lot = batch.picture(), batch.valid, draws.uniform()
    unusable = torch.zeros_like(lot, dtype=torch.long)
    grainy = draws.chance(0.3).flatten().nonzero()[:, 0]
    own = draws.part(grainy, 16)
    if len(grainy):
        picture[grainy] = _grainy(picture[grainy], valid[grainy], own)
    kept = torch.ones_like(lot, dtype=torch.bool)[:, 0]
    makers = _bore, _elsewhere, _smeared, _on_wall
    for number, (share, make) in enumerate(zip((BORES, *SHARES), makers, strict=True)):
        chosen, lot = ((lot >= 0) & (lot < share)).flatten().nonzero()[:, 0], lot - share
        own = draws.part(chosen, 32)
        if len(chosen):
            picture[chosen], unusable[chosen] = make(picture[chosen], valid[chosen], own), number
            kept[chosen] = False
    instrument = batch.instrument
    return replace(
        batch.with_picture(picture),
        depth=batch.depth.where(kept, math.nan),
        instrument=None if instrument is None else instrument.where(kept, -1),
        unusable=unusable.flatten(),
    )


def _grainy(picture: Tensor, valid: Tensor, draws: Draws) -> Tensor:
    """Airways get a photograph's grain, or any real texture would pass for another scene."""
    foreign = _foreign(picture, draws).mean(dim=1, keepdim=True)
    grain = foreign - blurred(foreign, valid, draws.uniform(0.01, 0.03))
    return picture * (1 + draws.uniform() * grain.clamp(-0.15, 0.15))


def _bore(picture: Tensor, valid: Tensor, draws: Draws) -> Tensor:
    """A plain tube, as on a test bench. It is clear, though as smooth as a smeared airway."""
    steps = torch.linspace(-1, 1, picture.shape[-1], device=picture.device)
    across, down = (steps - draws.normal(0.18, 2)).split(1, dim=1)
    radius = (across.square() + down.mT.square()).sqrt()
    lit = (radius * draws.uniform(0.6, 2.2)).tanh() ** draws.uniform(0.7, 1.4)
    along = torch.where(draws.chance(0.5), 1 / (radius + 0.15), 5 * radius)
    rings = 1 + draws.sometimes(0.7, 0, 0.15) * (draws.uniform(3, 9) * along).sin()
    colour = picture.mean(dim=(2, 3), keepdim=True) + 0.01
    colour = colour * draws.uniform(0.6, 1) / colour.amax(dim=1, keepdim=True)
    return colour * (lit + (1 - lit) * draws.uniform(0, 0.15)) * rings


def _elsewhere(picture: Tensor, valid: Tensor, draws: Draws) -> Tensor:
    sigma = draws.sometimes(0.6, 0, 0.03) + 0.002
    return blurred(_foreign(picture, draws), torch.ones_like(valid), sigma)


def _foreign(like: Tensor, draws: Draws) -> Tensor:
    photograph, drawn = (bank[draws.index(len(bank))] for bank in _banks(like.device))
    scene = torch.where(draws.chance(0.55), photograph, drawn) / 255
    zoom = draws.uniform(0.3, 1)
    picture = _cropped(scene, like, zoom, draws.uniform(-1, 1, 2) * (1 - zoom), draws)
    # Under a scope's lamps, skin and drapes can take on an airway's colours.
    tint = like.mean(dim=(2, 3), keepdim=True) / (picture.mean(dim=(2, 3), keepdim=True) + 0.05)
    return picture * tint ** draws.sometimes(0.35, 0.3, 1)


def _smeared(picture: Tensor, valid: Tensor, draws: Draws) -> Tensor:
    """Mucus, blood or fog over most or all of the lens."""
    behind = blurred(picture, valid, 0.022 * (draws.uniform() * math.log(5)).exp())
    own = (picture * valid).sum((2, 3), keepdim=True) / valid.sum((2, 3), keepdim=True).clamp(min=1)
    redness = draws.uniform(0.1, 1.1) ** own.new_tensor([0, 1, 1.1])[:, None, None]
    veil = torch.where(draws.chance(0.5), own * 1.15, draws.uniform(0.45, 0.95) * redness)
    patches = draws.field(picture.shape[-1])
    thickness = (draws.uniform(0, 0.7) * (1 + draws.uniform(0, 0.4) * patches)).clamp(0, 0.9)
    film = torch.where(draws.chance(0.25), (1.6 + 0.9 * patches).clamp(0.4, 1), 1)
    return picture + film * (behind + thickness * (veil - behind) - picture)


def _on_wall(picture: Tensor, valid: Tensor, draws: Draws) -> Tensor:
    """A small patch of wall, out of focus, that fills the picture."""
    bearing = draws.uniform(0, 2 * math.pi)
    centre = 0.7 * torch.cat([bearing.cos(), bearing.sin()], dim=1)
    soft = blurred(picture, valid, draws.uniform(0.006, 0.02))
    patch = _cropped(soft, picture, draws.uniform(0.04, 0.14), centre, draws)
    return patch * draws.uniform(0.35, 0.9) / (patch[:, :1].mean((2, 3), keepdim=True) + 0.03)


def _cropped(source: Tensor, like: Tensor, zoom: Tensor, centre: Tensor, draws: Draws) -> Tensor:
    turn = draws.uniform(0, 2 * math.pi) * draws.chance(0.6)
    cos, sin = zoom * turn.cos(), zoom * turn.sin()
    affine = torch.cat([cos, -sin, centre[:, :1], sin, cos, centre[:, 1:]], 1).reshape(-1, 2, 3)
    grid = functional.affine_grid(affine, list(like.shape), align_corners=False)
    return functional.grid_sample(source, grid, padding_mode="reflection", align_corners=False)


@lru_cache(maxsize=1)
def _banks(device: torch.device) -> list[Tensor]:
    banks = photographs(), drawn_scenes()
    return [torch.from_numpy(bank).permute(0, 3, 1, 2).contiguous().to(device) for bank in banks]
