"""Fixed rules for pictures that carry no depth.

Any model needs a picture that is well exposed. The rules on the scene are for a model that has not
learnt to judge it: under the scope's own lamps an airway is one hue in smooth shading, with few
sharp edges, and darker where it is deeper.
"""

from typing import Literal

import cv2
import numpy as np

from mde_core.utils.arrays import Array
from mde_core.view.recognition import UNUSABLE

Rules = Literal["blank", "exposure", "scene"]  # Each includes those before it.

SIDE = 64
BLANK = "the frame is blank"
COLOURFUL, EDGY = (
    f"the picture has too many {what}, or does it need a mask_file to hide an inset?"
    for what in (
        "colours for an airway; is it a test pattern",
        "edges for an airway; is the scope outside the patient",
    )
)
FLAT = 2.0  # In 8-bit levels. Any wall under the scope's own lamps varies by more.
DARKEST, WHITE, MOST_WHITE = 20, 240, 0.5
EDGE, MOST_EDGES = 0.1, 0.17  # A step in log brightness, and the share of pixels that have one.
MOST_SECOND_HUE = 0.25  # An instrument or blood adds one axis of colour, and colour bars two.
LEAST_RELIEF = 0.04  # What is left of log brightness without a smooth vignette.


class Screener:
    """For one view's pictures. `valid` marks the pixels inside the border."""

    def __init__(self, valid: Array) -> None:
        covered = _shrunk(valid.view(np.uint8) * np.uint8(255)) == 255
        self._inside = cv2.erode(covered.view(np.uint8), np.ones((3, 3), np.uint8), borderValue=0)
        self._pixels = np.flatnonzero(self._inside)
        self._weights = _blurred(self._inside.astype(np.float32)) + 1e-6
        self._blocks = (
            cv2.resize(self._inside * np.uint8(255), (16, 16), interpolation=cv2.INTER_AREA) == 255
        )
        x, y = self._pixels % SIDE / SIDE, self._pixels // SIDE / SIDE
        self._vignettes = np.linalg.qr(np.stack([x**0, x, y, x * x, x * y, y * y], axis=1))[0]

    def __call__(self, image: Array, rules: Rules = "scene") -> str | None:
        """Why the picture should get no depth."""
        small = _shrunk(image)
        blocks = cv2.resize(small, (16, 16), interpolation=cv2.INTER_AREA)[self._blocks]
        if len(blocks) < 2 or blocks.std(axis=0).max() < FLAT:
            return BLANK
        if rules == "blank":
            return None
        fault = self._exposure_fault(small)
        return fault or (self._scene_fault(small) if rules == "scene" else None)

    def _exposure_fault(self, small: Array) -> str | None:
        red, green, blue = small.reshape(-1, 3)[self._pixels].T
        rank = len(red) * 9 // 10
        if np.partition(np.maximum(np.maximum(red, green), blue), rank)[rank] < DARKEST:
            return "the picture is too dark"
        if np.mean(np.minimum(np.minimum(red, green), blue) >= WHITE) > MOST_WHITE:
            return "the picture is washed out"
        return None

    def _scene_fault(self, small: Array) -> str | None:
        grey = cv2.cvtColor(small, cv2.COLOR_RGB2GRAY).astype(np.float32)
        rank = len(self._pixels) * 9 // 10
        # Without this floor, noise in a dark lumen would count as edges and as colour.
        floor = np.float32(0.15 * np.partition(grey.ravel()[self._pixels], rank)[rank] + 1)
        logs = cv2.log(np.stack([*small.reshape(-1, 3)[self._pixels].T]) + floor)
        if np.linalg.eigvalsh(np.cov(logs - logs.mean(axis=0)))[1] > MOST_SECOND_HUE**2:
            return COLOURFUL
        log = cv2.log(grey + floor)
        detail = (log - _blurred(log * self._inside) / self._weights).ravel()[self._pixels]
        if np.mean(np.abs(detail) > EDGE) > MOST_EDGES:
            return EDGY
        shading = log.ravel()[self._pixels]
        if np.std(shading - self._vignettes @ (shading @ self._vignettes)) < LEAST_RELIEF:
            return UNUSABLE["on_wall"]
        return None


def _shrunk(image: Array) -> Array:
    # Two steps are several times faster than averaging a large view by an odd factor.
    return cv2.resize(cv2.resize(image, (2 * SIDE,) * 2), (SIDE,) * 2, interpolation=cv2.INTER_AREA)


def _blurred(values: Array) -> Array:
    return cv2.GaussianBlur(values, (7, 7), 1.0)
