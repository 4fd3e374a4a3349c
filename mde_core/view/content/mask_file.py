"""Reads a mask as paint programs save it: in grey or colour, with a palette, or with alpha."""

from pathlib import Path

import cv2
import numpy as np

from mde_core.utils.arrays import Array
from mde_core.utils.errors import InputError
from mde_core.utils.files.images import read_pixels

SAME_COLOUR = 24  # In 8-bit levels, which clears JPEG's noise.
LEAST_USABLE = 0.02  # Of the frame.
HOW = "paint the usable pixels white, and the rest black"


def read_mask(path: Path) -> Array:
    """True on the usable pixels. White is usable, and other paint or transparency hides."""
    pixels = np.atleast_3d(read_pixels(path))
    opaque = np.ones(pixels.shape[:2], bool)
    if pixels.shape[2] == 4:
        opaque = pixels[..., 3] > 0.9 * pixels[..., 3].max()
    # Scaling by the brightest level reads masks of ones, and 16-bit ones.
    colours = pixels[..., :3] * opaque[..., None]
    brightest = float(colours.max())
    is_dark = brightest <= SAME_COLOUR and not opaque.all()
    colours = np.rint(colours * np.float32(255 / (brightest or 1))).astype(np.uint8)
    try:
        # Black on a transparent layer can only be meant to hide.
        usable = ~opaque if is_dark else _usable(colours, opaque)
    except InputError as error:
        raise InputError(f"{path}: {error}; {HOW}") from error
    if usable.all():
        raise InputError(f"{path}: the mask hides nothing; {HOW}")
    if usable.mean() < LEAST_USABLE:
        raise InputError(f"{path}: the mask hides all or nearly all of the frame; {HOW}")
    return usable


def _usable(colours: Array, opaque: Array) -> Array:
    if not colours.any():
        return ~opaque
    if _is_photograph(colours[opaque]):
        if opaque.all():
            raise InputError("this is a picture, and not a mask")
        return opaque
    # Blended edges are no paint of their own.
    edges = cv2.morphologyEx(colours, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    flat = opaque & (np.atleast_3d(edges).max(axis=-1) <= SAME_COLOUR // 3)
    paints = colours[flat if flat.any() else opaque]
    lightest = paints[paints.sum(axis=-1).argmax()].astype(np.int16)
    distances = np.abs(colours - lightest).max(axis=-1)
    others = flat & (distances > SAME_COLOUR)
    is_on_black = others.any() and np.median(colours[others].max(axis=-1)) <= SAME_COLOUR
    if np.ptp(lightest) > SAME_COLOUR and not is_on_black and (others.any() or not opaque.all()):
        raise InputError("with neither white nor black, the mask's colour may keep or hide")
    return opaque & (distances < max(SAME_COLOUR, distances[others].min(initial=255) / 2))


def _is_photograph(colours: Array) -> bool:
    """Whether more than a few paints are needed to cover most of these N x channels pixels."""
    codes = (colours >> 3) @ (32 ** np.arange(colours.shape[1]))
    return bool(np.sort(np.bincount(codes))[-5:].sum() < 0.9 * len(codes))
