"""Reduces 16-bit frames to 8 bits. Nothing in a frame says how many bits its camera fills."""

from functools import reduce

import cv2
import numpy as np

from mde_core.utils.arrays import Array

BIT_DEPTHS = (10, 12, 14, 16)
LATTICE_SIDE, LEAST_STEP = 128, 4  # The step keeps a demosaiced hot pixel to one sample.
PERCENTILE = 99.9


class BitDepth:
    """The bit depth of one stream, which is the most that any of its frames so far has needed.

    A dim frame alone would pass for a bright one with fewer bits, so give it the frames in order.
    """

    def __init__(self) -> None:
        self._bits: dict[tuple[int, ...], int] = {}  # By shape: another one is another camera's.

    def to_rgb(self, pixels: Array, conversion: int | None) -> Array:
        """Reduce the pixels, and then apply OpenCV's `conversion`, which is quicker in 8 bits."""
        pixels = self.to_8_bit(pixels)
        return pixels if conversion is None else cv2.cvtColor(pixels, conversion)

    def to_8_bit(self, pixels: Array) -> Array:
        """Scale the stream's range to 0 to 255. Hot pixels beyond that range become white."""
        if pixels.dtype == np.uint8:
            return pixels
        level = _brightest_level(pixels)
        needed = next(bits for bits in BIT_DEPTHS if level < 2**bits)
        bits = self._bits[pixels.shape] = max(needed, self._bits.get(pixels.shape, 0))
        scale = 2.0 ** (8 - bits)
        # The offset turns OpenCV's rounding into a shift's truncation.
        return cv2.convertScaleAbs(pixels, alpha=scale, beta=(scale - 1) / 2)


def _brightest_level(pixels: Array) -> float:
    """The level of the brightest patch. Hot pixels, rows and columns are too thin to count."""
    shorter = min(pixels.shape[:2])
    step = min(max(LEAST_STEP, shorter // LATTICE_SIDE), max(shorter // 2, 1))
    lattice = pixels[::step, ::step]
    if pixels.ndim == 2 and shorter > 1:  # It may be a mosaic, with each colour in a 2 x 2 cell.
        rows, columns = (side - 1 for side in pixels.shape)
        cells = (pixels[y:, x:][:rows:step, :columns:step] for y in (0, 1) for x in (0, 1))
        lattice = reduce(np.maximum, cells)
    patches = np.minimum(lattice[1:], lattice[:-1])
    patches = np.minimum(patches[:, 1:], patches[:, :-1])
    return float(np.percentile(patches, PERCENTILE) if patches.size else lattice.max())
