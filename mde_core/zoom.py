"""Notices a digital zoom, which changes the lens without a word to the calibration."""

import cv2
import numpy as np

from mde_core.arrays import Array
from mde_core.view import ModelView

SIDE, SMALLEST = 96, 0.05  # The last is a change of angle, as a logarithm.
LEAST_LIKENESS, MARGIN = 0.5, 0.15
STILL = 0.01  # Degrees.
SETTLING = 15  # A new calibration may be this many frames ahead of the zoom that it is for.
FACTORS = np.geomspace(1 / 3, 3, 67)


class ZoomWatch:
    """A border that moves may be a new mask. It is a zoom if the picture moved with it."""

    def __init__(self) -> None:
        self._last: ModelView | None = None
        self._steady: tuple[ModelView, Array] | None = None  # From before the border began to move.
        self._unzoomed: ModelView | None = None
        self._first: ModelView | None = None  # Under this calibration. Going back to it is no zoom.
        self._settling = 0

    def __call__(self, rgb: Array, view: ModelView, image: Array) -> str | None:
        """Why the calibration does not hold for this frame. `image` is the frame in `view`."""
        last, self._last = self._last or view, view
        self._settling = SETTLING if view.source != last.source else max(self._settling - 1, 0)
        self._first = view if self._settling else self._first or view
        if self._unzoomed and not _differ(view, self._unzoomed):
            self._unzoomed, self._steady = None, None
        elif self._steady and not (self._unzoomed or self._settling):
            before, shown = self._steady
            if _differ(view, before) and _differ(view, self._first):
                factor = _magnification(shown, before.from_frame(rgb), before.from_frame.valid)
                if np.log(factor) * np.sign(view.degrees - before.degrees) > SMALLEST:
                    self._unzoomed = before
        if self._settling or not self._steady or abs(view.degrees - last.degrees) < STILL:
            self._steady = view, image
        if self._unzoomed is None:
            return None
        return "the picture was zoomed, and its calibration was not; undo that or calibrate for it"


def _differ(view: ModelView, other: ModelView) -> bool:
    """Whether the same calibration gives their pictures other angles."""
    return view.source == other.source and abs(np.log(view.degrees / other.degrees)) > SMALLEST


def _magnification(before: Array, after: Array, valid: Array) -> float:
    """1, unless another factor is clearly better."""
    inside = cv2.resize(valid.astype(np.float32), (SIDE, SIDE), interpolation=cv2.INTER_AREA) > 0.99
    old, new = _detail(before, inside), _detail(after, inside)
    likeness = []
    for factor in FACTORS:
        matrix = cv2.getRotationMatrix2D(((SIDE - 1) / 2,) * 2, 0, factor)
        moved = cv2.warpAffine(old, matrix, (SIDE, SIDE), borderValue=np.nan)
        both = np.isfinite(moved + new)
        a, b = moved[both], new[both]
        likeness.append(a @ b / (np.sqrt((a @ a) * (b @ b)) + 1e-9))
    best, unmoved = int(np.argmax(likeness)), likeness[len(FACTORS) // 2]
    return float(FACTORS[best]) if likeness[best] > max(LEAST_LIKENESS, unmoved + MARGIN) else 1.0


def _detail(image: Array, inside: Array) -> Array:
    """NaN near either picture's border, which would otherwise be all that is compared."""
    grey = cv2.resize(image.max(axis=-1), (SIDE, SIDE), interpolation=cv2.INTER_AREA)
    log = np.where(inside & (grey > 8), np.log(grey + np.float32(10)), np.float32(np.nan))
    return cv2.GaussianBlur(log, (3, 3), 0) - cv2.GaussianBlur(log, (11, 11), 0)
