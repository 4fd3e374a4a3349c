"""Tells whether two pictures come from the same kind of scope."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from mde_core.geometry.camera import Camera
from mde_core.utils.arrays import Array, pixel_grid

# Two calibrations of one lens agree more closely than this, and so do two fits of its border.
TOLERANCE = 0.05
CHORDS = (0.5, 0.9)  # Shares of the crop's side.
# A crop that is 4% too tight changes a border's shape by this much.
BORDER_TOLERANCE = 0.035
GRID_TOLERANCE = np.radians(0.5)


@dataclass(frozen=True)
class Optics:
    """What a square crop shows of its scope."""

    camera: Camera  # The crop's own.
    aspect: float  # The picture's width over its height.
    fill: float  # The share of the crop that lies inside the border.


def border_difference(first: Optics, second: Optics) -> str | None:
    """How the borders differ, in words, or None if they are alike."""
    if abs(first.aspect / second.aspect - 1) > BORDER_TOLERANCE:
        return f"its picture is {first.aspect:.2f} times as wide as high, not {second.aspect:.2f}"
    if abs(first.fill - second.fill) > BORDER_TOLERANCE:
        return f"its picture fills {first.fill:.0%} of a square, not {second.fill:.0%}"
    return None


@lru_cache(maxsize=64)
def lens_difference(first: Camera, second: Camera) -> str | None:
    """How the lenses differ, in words, or None if they are alike."""
    spans, others = _spans(first), _spans(second)
    gaps = np.nan_to_num(np.abs(np.log(spans / others)))
    if gaps.max() <= TOLERANCE:
        return None
    chord, axis = np.unravel_index(gaps.argmax(), gaps.shape)
    return (
        f"{spans[chord, axis]:.0f} against {others[chord, axis]:.0f} degrees across "
        f"{CHORDS[chord]:.0%} of the picture's {('width', 'height')[axis]}"
    )


def same_grid(first: Camera, second: Camera) -> bool:
    """Whether the two see the same ray at each place in their pictures, whatever their sizes."""
    places = pixel_grid(5, 5) / 5 + 0.1
    one, other = (
        each.unproject(places * (each.width, each.height) - 0.5) for each in (first, second)
    )
    return bool(np.nan_to_num(np.abs(one - other)).max() < GRID_TOLERANCE)


def _spans(camera: Camera) -> Array:
    """The degrees that each chord through the centre spans, across and down."""
    size = np.array([camera.width, camera.height])
    reach = np.multiply.outer(CHORDS, np.diag(size / 2))
    start, end = (camera.unproject((size - 1) / 2 + sign * reach) for sign in (-1, 1))
    return np.degrees(np.arccos((start * end).sum(axis=-1).clip(-1, 1)))
