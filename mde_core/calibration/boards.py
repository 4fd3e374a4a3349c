"""Finds a board's corners in one frame.

The lens needs neither the board's size nor where on it a corner lies, only that neighbours are one
square apart. So any board will do, and part of one too.
"""

from dataclasses import dataclass
from itertools import cycle

import cv2
import numpy as np

from mde_core.calibration import charuco
from mde_core.utils.arrays import Array, length, pixel_grid

FEWEST_CORNERS = 12
CHECKERBOARD = "checkerboard"
SEARCH_SIDE = 640  # The search for a checkerboard is slow, and needs no more than this.
REFINING = (cv2.TERM_CRITERIA_EPS | cv2.TERM_CRITERIA_COUNT, 30, 0.01)


@dataclass(frozen=True, eq=False)
class BoardView:
    """The corners of a board that one frame shows."""

    squares: Array  # N x 2: places on the board, in squares from any one corner.
    pixels: Array  # N x 2

    def subset(self, corners: Array) -> "BoardView | None":
        """Return the corners that a mask picks, or None if too little of the board is left."""
        if corners.sum() < FEWEST_CORNERS or np.ptp(self.squares[corners], axis=0).min() < 2:
            return None
        return BoardView(self.squares[corners], self.pixels[corners])


class BoardFinder:
    """Collects the views in a video's frames, and finds out which kind of board it shows."""

    SURE = 3

    def __init__(self) -> None:
        self._seen: dict[str, list[BoardView]] = {k: [] for k in (*charuco.FAMILIES, CHECKERBOARD)}
        self._in_turn = cycle(charuco.FAMILIES)

    @property
    def views(self) -> list[BoardView]:
        """The ChArUco views if there are any, since unread markers pass for a checkerboard."""
        return self._seen[self._family() or CHECKERBOARD]

    def detect(self, grey: Array) -> BoardView | None:
        """Search one H x W frame. Keep and return the board, if it shows one."""
        for kind in self._kinds_to_try():
            found = _checkerboard(grey) if kind == CHECKERBOARD else charuco.corners(grey, kind)
            if found and (view := _refined(grey, *found)):
                self._seen[kind].append(view)
                return view
        return None

    def _family(self) -> str | None:
        return next((each for each in charuco.FAMILIES if len(self._seen[each]) >= self.SURE), None)

    def _kinds_to_try(self) -> list[str]:
        if family := self._family():
            return [family]
        if len(self._seen[CHECKERBOARD]) < self.SURE:
            return list(self._seen)
        seen_before = [each for each in charuco.FAMILIES if self._seen[each]]
        return [*seen_before, next(self._in_turn), CHECKERBOARD]


def _checkerboard(grey: Array) -> charuco.Corners | None:
    size = np.array(grey.shape[::-1])
    reduced = np.rint(size * min(1, SEARCH_SIDE / size.min())).astype(int)
    small = cv2.resize(grey, tuple(reduced.tolist()), interpolation=cv2.INTER_AREA)
    small = cv2.normalize(small, None, 0, 255, cv2.NORM_MINMAX)
    found, corners, layout = cv2.findChessboardCornersSBWithMeta(small, (4, 3), cv2.CALIB_CB_LARGER)
    if not found:
        return None
    grid = (corners.reshape(*layout.shape, 2) + 0.5) * (size / reduced) - 0.5
    spacing = np.minimum(*(length(np.gradient(grid, axis=axis)) for axis in (0, 1)))
    squares = pixel_grid(*layout.shape[::-1])
    return squares.reshape(-1, 2), grid.reshape(-1, 2), spacing.ravel() / 4


def _refined(grey: Array, squares: Array, pixels: Array, clearances: Array) -> BoardView | None:
    """A wide lens shows squares of all sizes, so each corner gets a window of its own."""
    largest = max(5, min(grey.shape) // 100)
    whole = ((pixels > largest) & (pixels < np.subtract(grey.shape[::-1], largest + 1))).all(axis=1)
    for index in np.flatnonzero(whole):
        window, start = int(np.clip(clearances[index], 2, largest)), pixels[None, index]
        start = start.astype(np.float32)
        pixels[index] = cv2.cornerSubPix(grey, start, (window, window), (-1, -1), REFINING).ravel()
    return BoardView(squares, pixels).subset(np.asarray(whole))
