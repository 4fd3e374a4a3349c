"""Notices a digital zoom, which changes the lens without a word to the calibration."""

from typing import NamedTuple

import cv2
import numpy as np

from mde_core.geometry.camera import Border, Calibration, FieldOfView
from mde_core.utils.arrays import Array
from mde_core.view.calibration_check import SMALLEST_ZOOM, ZOOMED
from mde_core.view.model_view import ModelView

SIDE = 96
LEAST_CORRELATION, MARGIN = 0.5, 0.15
SETTLING = 15  # A new calibration may be this many frames ahead of the zoom that it is for.
SAME = 0.01  # A change of size, as a logarithm.
FACTORS = np.geomspace(1 / 3, 3, 67)


class Outline(NamedTuple):
    view: ModelView
    border: Border | None
    calibration: Calibration

    @property
    def span(self) -> float:
        """The picture's size: in degrees, or in pixels if the lens is only fitted to it."""
        return self.view.box[2] if isinstance(self.calibration, FieldOfView) else self.view.degrees

    @property
    def shows_its_width(self) -> bool:
        """Whether the frame's sides leave the picture whole, or at least its circle known."""
        x, _, width, _ = self.view.box
        # A side that left the frame in small steps was last seen just inside it.
        is_within = min(x, self.view.source.width - x - width) > SMALLEST_ZOOM / 2 * width
        return self.border is not None and (self.border.is_round or is_within)


class ZoomDetector:
    """Adds up the border's changes of size, but for those that are only a new mask."""

    def __init__(self) -> None:
        self._last: tuple[Outline, Array] | None = None
        self._unzoomed: list[Outline] = []  # The first under this calibration, and the latest.
        self._zoom, self._settling = 0.0, 0

    def __call__(self, rgb: Array, image: Array, now: Outline) -> str | None:
        """Why the calibration does not hold for this frame. `image` is the frame in its view."""
        before, shown = self._last or (now, image)
        self._last = now, image
        is_new = now.calibration != before.calibration or rgb.shape[:2] != before.view.picture.shape
        self._settling = SETTLING if is_new else max(self._settling - 1, 0)
        if self._settling or not self._unzoomed:
            self._zoom, self._unzoomed = 0.0, [now]
        elif now.view is not before.view:
            growth = _growth(before, now)
            if any(abs(_growth(each, now)) < SAME for each in self._unzoomed):
                self._zoom = 0.0
            elif abs(growth) <= SMALLEST_ZOOM or _is_zoom(before, now, shown, rgb):
                self._zoom += growth
            elif abs(self._zoom) < SAME:
                self._unzoomed[1:] = [now]
        if isinstance(now.calibration, FieldOfView) and (now.shows_its_width or self._zoom < 0):
            return None  # The angle still spans the whole picture, whatever its size.
        return ZOOMED if abs(self._zoom) > SMALLEST_ZOOM else None


def _circle_growth(before: Outline, after: Outline) -> float | None:
    old, new = before.border, after.border
    return (
        float(np.mean(new.log_growth(old)))
        if old and new and old.is_round and new.is_round
        else None
    )


def _growth(before: Outline, after: Outline) -> float:
    """As a logarithm. A circle shows it even where the frame's edges cut the picture."""
    growth = _circle_growth(before, after)
    return float(np.log(after.span / before.span)) if growth is None else growth


def _is_zoom(before: Outline, after: Outline, shown: Array, rgb: Array) -> bool:
    """Whether the picture grew with its border. `shown` is the earlier frame in its view."""
    warp, growth = before.view.from_frame, _growth(before, after)
    correlations = _correlations(shown, warp(rgb), warp.valid)
    unmoved = correlations[len(FACTORS) // 2]
    if _circle_growth(before, after) is not None or isinstance(after.calibration, FieldOfView):
        # The border is taken for the optics' own edge, so it takes proof to call its change a mask.
        magnified = np.interp(np.exp(growth), FACTORS, correlations)
        return bool(unmoved < max(LEAST_CORRELATION, magnified))
    best = correlations.argmax()
    is_clear = correlations[best] > max(LEAST_CORRELATION, unmoved + MARGIN)
    return bool(is_clear and np.log(FACTORS[best]) * np.sign(growth) > SMALLEST_ZOOM)


def _correlations(before: Array, after: Array, valid: Array) -> Array:
    """The NCC of the later picture with the earlier one, magnified by each of FACTORS."""
    inside = cv2.resize(valid.astype(np.float32), (SIDE, SIDE), interpolation=cv2.INTER_AREA) > 0.99
    old, new = _detail(before, inside), _detail(after, inside)
    correlations = []
    for factor in FACTORS:
        matrix = cv2.getRotationMatrix2D(((SIDE - 1) / 2,) * 2, 0, factor)
        moved = cv2.warpAffine(old, matrix, (SIDE, SIDE), borderValue=np.nan)
        both = np.isfinite(moved + new)
        a, b = moved[both], new[both]
        correlations.append(a @ b / (np.sqrt((a @ a) * (b @ b)) + 1e-9))
    return np.array(correlations)


def _detail(image: Array, inside: Array) -> Array:
    """NaN near either picture's border, which would otherwise be all that is compared."""
    grey = cv2.resize(image.max(axis=-1), (SIDE, SIDE), interpolation=cv2.INTER_AREA)
    log = np.where(inside & (grey > 8), np.log(grey + np.float32(10)), np.float32(np.nan))
    return cv2.GaussianBlur(log, (3, 3), 0) - cv2.GaussianBlur(log, (11, 11), 0)
