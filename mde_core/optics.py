"""Tells whether two square crops come from the same kind of scope."""

from functools import lru_cache

import numpy as np

from mde_core.arrays import Array
from mde_core.camera import Camera

# Two calibrations of one lens agree more closely than this, and so do two fits of its border.
TOLERANCE = 0.05
CHORDS = (0.5, 0.9)  # Shares of the crop's side.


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


def _spans(camera: Camera) -> Array:
    """The degrees that each chord through the centre spans, across and down."""
    size = np.array([camera.width, camera.height])
    reach = np.multiply.outer(CHORDS, np.diag(size / 2))
    start, end = (camera.unproject((size - 1) / 2 + sign * reach) for sign in (-1, 1))
    return np.degrees(np.arccos((start * end).sum(axis=-1).clip(-1, 1)))
