"""Finds the text that is burnt into a whole video, erring towards hiding too much."""

import cv2
import numpy as np

from mde_core.utils.arrays import Array
from mde_core.view.content.text import (
    FEWEST_VIEWS,
    LARGEST,
    MOVED,
    STROKE,
    find_strokes,
    find_words,
    reduction,
    text_blocks,
)

LONGEST_WAIT = 20


class BurntInText:
    """Collects the strokes in the frames of one video, which must all have one size."""

    def __init__(self, width: int, height: int) -> None:
        self._size, self._step = (width, height), reduction(height)
        shape = (height // self._step, width // self._step)
        self._count, self._run = np.zeros(shape, np.int32), np.zeros(shape, np.int32)
        self._lasted = np.zeros(shape, bool)
        self._views, self._last = 0, np.full((1, 1), np.inf)

    def add(self, rgb: Array, thumbnail: Array) -> None:
        """A frame counts only if its picture has changed, since all is still in a still one."""
        if np.abs(self._last - thumbnail).mean() < MOVED:
            return
        self._views, self._last = self._views + 1, thumbnail.astype(float)
        small = cv2.resize(rgb, self._count.shape[::-1], interpolation=cv2.INTER_AREA)
        strokes = find_strokes(small)
        self._count += strokes
        self._run = (self._run + 1) * strokes
        self._lasted |= self._run >= LONGEST_WAIT  # A label may show for only part of a video.

    def passing(self, rgb: Array) -> Array:
        """True around whatever looks like text in one frame, however briefly it shows."""
        small = cv2.resize(rgb, self._count.shape[::-1], interpolation=cv2.INTER_AREA)
        boxes = np.zeros(self._count.shape, np.uint8)
        for box in find_words(small, find_strokes(small)):
            cv2.rectangle(boxes, box, 1, cv2.FILLED)
        return cv2.resize(boxes, self._size, interpolation=cv2.INTER_NEAREST).view(bool)

    def mask(self, picture: Array) -> Array:
        """True on a box around each line of text that lies on the picture."""
        boxes = np.zeros(self._count.shape, np.uint8)
        if self._views >= FEWEST_VIEWS:
            inside = cv2.resize(picture.view(np.uint8), boxes.shape[::-1])
            strokes = (self._count >= max(FEWEST_VIEWS, 0.6 * self._views)) | self._lasted
            for x, y, width, height in text_blocks(strokes & cv2.erode(inside, STROKE)):
                boxes[y : y + height, x : x + width] = 1
            if np.count_nonzero(boxes & inside) > LARGEST * np.count_nonzero(inside):
                boxes[:] = 0  # A fibre bundle's pattern is still too, all over the picture.
        return cv2.resize(boxes, self._size, interpolation=cv2.INTER_NEAREST).view(bool)
