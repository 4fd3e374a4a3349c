"""Finds text that is drawn on the picture: thin strokes that stay put while the picture moves."""

import cv2
import numpy as np

from mde_core.utils.arrays import Array, Rectangle

SIDE = 540  # Larger frames are judged at about this height.
STROKE = np.ones((7, 7), np.uint8)  # Wider than a letter's strokes.
LEAST_CONTRAST, SAME_INK = 35, 30  # In 8-bit levels: of a stroke, and between two views of it.
SMALLEST, LARGEST = 12, 0.25  # A word's strokes in pixels, and all text as a share of the picture.
SPACING = np.ones((9, 25), np.uint8)  # Strokes this close are one block of text.
MOVED, FEWEST_VIEWS = 3.0, 4  # A mean change in 8-bit levels, and how many such prove stillness.
FEWEST_STEMS, LOWEST = 8, 5  # Strokes that one row of a word crosses, and its height in pixels.
TALLEST = 0.07  # A line of text, as a share of the picture's height.
PERIOD = 25  # In frames, between two searches.


def reduction(height: int) -> int:
    """By how much a frame of this height is shrunk to find its strokes."""
    return max(1, round(height / SIDE))


def find_strokes(rgb: Array) -> Array:
    """True on thin lines that are lighter or darker than what lies beside them."""
    light, dark = (
        cv2.morphologyEx(rgb, kind, STROKE) for kind in (cv2.MORPH_TOPHAT, cv2.MORPH_BLACKHAT)
    )
    return _largest_channel(cv2.max(light, dark)) >= LEAST_CONTRAST


def text_blocks(strokes: Array) -> list[Rectangle]:
    """A box around each group of strokes. It also covers a clock's changing digits."""
    joined = cv2.dilate(strokes.view(np.uint8), SPACING)
    boxes = map(
        cv2.boundingRect, cv2.findContours(joined, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
    )
    return [box for box in boxes if np.count_nonzero(strokes[_slices(box)]) >= SMALLEST]


class TextTracker:
    """Searches a stream now and then, and follows what looks like text through the next views.

    A false find would hide an instrument or a wall, so the strokes must also keep their colour
    and stand side by side, as letters do.
    """

    def __init__(self, inner: Array, cell: int, height: int) -> None:
        """`inner` marks the picture's interior on the coarse grid, for frames of this height."""
        self._inner, self._cell, self._step = inner, cell, reduction(height)
        self._box = cv2.boundingRect(inner)
        self._wait, self._views = 0, 0
        self._ink = np.empty(0, np.uint8)  # The frame in which the candidates were found.
        self._candidates: Array | None = None
        self._known: list[tuple[Rectangle, Array]] = []  # Each block of text, and its strokes.
        self.hidden: Array | None = None  # The same object for as long as it does not change.

    def update(self, rgb: Array, is_new_view: bool) -> None:
        self._wait -= 1
        if self._candidates is not None and is_new_view:
            self._follow(self._shrunk(rgb), self._candidates)
        elif self._wait <= 0 and self._inner.any():
            self._search(self._shrunk(rgb))

    def _search(self, small: Array) -> None:
        strokes = find_strokes(small) & self._resampled(self._inner, small)
        self._show(
            [each for each in self._known if strokes[_slices(each[0])][each[1]].mean() > 0.3]
        )
        if self.hidden is not None:
            strokes &= ~self._resampled(self.hidden, small)
        self._wait = PERIOD
        if self._candidates is None and find_words(small, strokes):
            self._candidates, self._ink, self._views = strokes, small, 1

    def _follow(self, small: Array, strokes: Array) -> None:
        is_same = _largest_channel(cv2.absdiff(small, self._ink)) <= SAME_INK
        strokes = strokes & is_same & find_strokes(small)
        words, self._views = find_words(small, strokes), self._views + 1
        self._candidates = strokes if words and self._views < FEWEST_VIEWS else None
        found = [(box, strokes[_slices(box)]) for box in words if self._candidates is None]
        # A fibre bundle's pattern is still too, all over the picture.
        if sum(each.size for _, each in self._known + found) < LARGEST * strokes.size:
            self._show(self._known + found)

    def _show(self, blocks: list[tuple[Rectangle, Array]]) -> None:
        if len(blocks) == len(self._known):
            return
        self._known, self.hidden = blocks, np.zeros_like(self._inner) if blocks else None
        for (x, y, width, height), _ in blocks:
            corners = np.array([(x, y), (x + width, y + height)]) * self._step // self._cell
            corners += np.add(self._box[:2], [(-2, -1), (2, 1)])
            cv2.rectangle(self.hidden, *corners.tolist(), 1, cv2.FILLED)

    def _shrunk(self, rgb: Array) -> Array:
        x, y, width, height = (self._cell * each for each in self._box)
        size = width // self._step, height // self._step
        return cv2.resize(rgb[y : y + height, x : x + width], size)

    def _resampled(self, coarse: Array, small: Array) -> Array:
        """A mask from the coarse grid, on that of the shrunk picture."""
        return cv2.resize(coarse[_slices(self._box)], small.shape[1::-1]).view(bool)


def find_words(rgb: Array, strokes: Array) -> list[Rectangle]:
    """The blocks of strokes that look like text: several rows each cross several strokes."""
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    # The gap between two light stems is a dark stroke.
    kinds = strokes.view(np.uint8) << (grey > cv2.blur(grey, STROKE.shape))
    starts = (kinds[:, 1:] != kinds[:, :-1]) & strokes[:, 1:]
    tallest = max(LOWEST * 3, round(TALLEST * len(rgb)))
    return [box for box in text_blocks(strokes) if _has_lines(starts[_slices(box)], tallest)]


def _has_lines(starts: Array, tallest: int) -> bool:
    """Text leaves rows free between its lines. A ribbed instrument or a fibre pattern does not."""
    stems = starts.sum(axis=1)
    free = np.flatnonzero(np.r_[True, stems <= 0.1 * stems.max(), True])
    return bool(
        np.count_nonzero(stems >= FEWEST_STEMS) >= LOWEST and np.diff(free).max() <= tallest
    )


def _slices(box: Rectangle) -> tuple[slice, slice]:
    x, y, width, height = box
    return np.s_[y : y + height, x : x + width]


def _largest_channel(rgb: Array) -> Array:
    red, green, blue = cv2.split(rgb)
    return cv2.max(cv2.max(red, green), blue)
