"""Finds a board's corners in one frame.

The lens needs neither the board's size nor where on it a corner lies, only that neighbours are one
square apart. So any board will do, and part of one too.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from mde_core.arrays import Array, length, pixel_grid
from mde_core.calibration import charuco

FEWEST_CORNERS = 12
CHECKERBOARD = "checkerboard"
SEARCH_SIDE = 640  # The search for a checkerboard is slow, and needs no more than this.
REFINING = (cv2.TERM_CRITERIA_EPS | cv2.TERM_CRITERIA_COUNT, 30, 0.01)


@dataclass(frozen=True, eq=False)
class Sighting:
    squares: Array  # N x 2: places on the board, in squares from any one corner.
    pixels: Array  # N x 2


class BoardFinder:
    """Tries every kind of board, until it has seen one kind a few times."""

    SURE = 3

    def __init__(self) -> None:
        self._seen = dict.fromkeys((*charuco.FAMILIES, CHECKERBOARD), 0)

    def __call__(self, grey: Array) -> Sighting | None:
        known = [kind for kind, count in self._seen.items() if count >= self.SURE]
        for kind in known or self._seen:
            found = _checkerboard(grey) if kind == CHECKERBOARD else charuco.corners(grey, kind)
            if found and (sighting := _refined(grey, *found)):
                self._seen[kind] += 1
                return sighting
        return None


def _checkerboard(grey: Array) -> charuco.Corners | None:
    size = np.array(grey.shape[::-1])
    reduced = np.rint(size * min(1, SEARCH_SIDE / size.min())).astype(int)
    small = cv2.resize(grey, tuple(reduced.tolist()), interpolation=cv2.INTER_AREA)
    found, corners, layout = cv2.findChessboardCornersSBWithMeta(small, (4, 3), cv2.CALIB_CB_LARGER)
    if not found:
        return None
    grid = (corners.reshape(*layout.shape, 2) + 0.5) * (size / reduced) - 0.5
    spacing = np.minimum(*(length(np.gradient(grid, axis=axis)) for axis in (0, 1)))
    squares = pixel_grid(*layout.shape[::-1])
    return squares.reshape(-1, 2), grid.reshape(-1, 2), spacing.ravel() / 4


def _refined(grey: Array, squares: Array, pixels: Array, clearances: Array) -> Sighting | None:
    """A wide lens shows squares of all sizes, so each corner gets a window of its own."""
    largest = max(5, min(grey.shape) // 100)
    whole = ((pixels > largest) & (pixels < np.subtract(grey.shape[::-1], largest + 1))).all(axis=1)
    if whole.sum() < FEWEST_CORNERS or np.ptp(squares[whole], axis=0).min() < 2:
        return None
    windows = np.clip(clearances[whole], 2, largest).astype(int).tolist()
    starts = pixels[whole].astype(np.float32).reshape(-1, 1, 1, 2)
    refined = [
        cv2.cornerSubPix(grey, start, (window, window), (-1, -1), REFINING)
        for start, window in zip(starts, windows, strict=True)
    ]
    return Sighting(squares[whole], np.array(refined, float).reshape(-1, 2))
