"""Finds text that is burnt into a video: thin strokes that stay put while the picture moves."""

import cv2
import numpy as np

from mde_core.utils.arrays import Array

SIDE = 540  # Larger frames are judged at about this height.
STROKE = np.ones((7, 7), np.uint8)  # Wider than a letter's strokes.
LEAST_CONTRAST, NEW_VIEW = 35, 3.0  # In 8-bit levels: of a stroke, and between two thumbnails.
FEWEST_VIEWS, LONGEST_WAIT = 4, 20
SMALLEST, LARGEST = 12, 0.25  # A word's strokes in pixels, and all text as a share of the picture.


class BurntInText:
    """Collects the strokes in the frames of one video, which must all have one size."""

    def __init__(self, width: int, height: int) -> None:
        self._size, self._step = (width, height), max(1, round(height / SIDE))
        shape = (height // self._step, width // self._step)
        self._count, self._run = np.zeros(shape, np.int32), np.zeros(shape, np.int32)
        self._lasted = np.zeros(shape, bool)
        self._views, self._last = 0, np.full((1, 1), np.inf)

    def add(self, rgb: Array, thumbnail: Array) -> None:
        """A frame counts only if its picture has changed, since all is still in a still one."""
        if np.abs(self._last - thumbnail).mean() < NEW_VIEW:
            return
        self._views, self._last = self._views + 1, thumbnail.astype(float)
        small = cv2.resize(rgb, self._count.shape[::-1], interpolation=cv2.INTER_AREA)
        light, dark = (
            cv2.morphologyEx(small, kind, STROKE) for kind in (cv2.MORPH_TOPHAT, cv2.MORPH_BLACKHAT)
        )
        red, green, blue = cv2.split(cv2.max(light, dark))
        strokes = cv2.max(cv2.max(red, green), blue) >= LEAST_CONTRAST
        self._count += strokes
        self._run = (self._run + 1) * strokes
        self._lasted |= self._run >= LONGEST_WAIT  # A label may show for only part of a video.

    def mask(self, picture: Array) -> Array:
        """True on a box around each line of text that lies on the picture."""
        boxes = np.zeros(self._count.shape, np.uint8)
        if self._views >= FEWEST_VIEWS:
            inside = cv2.resize(picture.view(np.uint8), boxes.shape[::-1])
            strokes = (self._count >= max(FEWEST_VIEWS, 0.6 * self._views)) | self._lasted
            strokes = strokes & cv2.erode(inside, STROKE)
            # Joining letters into lines also covers a clock's changing digits.
            lines = cv2.dilate(strokes, np.ones((9, 25), np.uint8))
            for x, y, width, height, _ in cv2.connectedComponentsWithStats(lines)[2][1:]:
                box = np.s_[y : y + height, x : x + width]
                boxes[box] |= bool(np.count_nonzero(strokes[box]) >= SMALLEST)
            if np.count_nonzero(boxes & inside) > LARGEST * np.count_nonzero(inside):
                boxes[:] = 0  # A fibre bundle's pattern is still too, all over the picture.
        return cv2.resize(boxes, self._size, interpolation=cv2.INTER_NEAREST).view(bool)
