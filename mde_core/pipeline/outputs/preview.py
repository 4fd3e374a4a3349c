"""Depth in colour, on a fixed logarithmic scale that is drawn into the picture."""

from functools import lru_cache

import cv2
import numpy as np

from mde_core.utils.arrays import Array
from mde_core.utils.units import MM
from mde_core.view.frame import DepthFrame
from mde_core.view.grid import Grid

NEAR = 2 * MM
TICKS_MM = (2, 5, 10, 20, 50, 100, 200)
NO_ANSWER, BEYOND_RANGE = 0, 255


def colourise(depth: Array, max_depth: float) -> Array:
    """RGB from red (near) to blue (far). No answer is black, and beyond the range is white."""
    in_range = np.fmin(np.fmax(depth, NEAR), max_depth)
    levels = (1 + 253 * _share_of_scale(in_range, max_depth)).astype(np.uint8).clip(1, 254)
    levels[np.isnan(depth)] = NO_ANSWER
    levels[depth == np.inf] = BEYOND_RANGE
    return cv2.applyColorMap(levels, _palette())


def preview(frame: DepthFrame, grid: Grid) -> Array:
    return with_scale(colourise(grid.depth(frame), frame.model_range), frame.model_range)


def side_by_side(frame: DepthFrame, grid: Grid) -> Array:
    return beside_frame(frame.shown, preview(frame, grid))


def beside_frame(rgb: Array, picture: Array) -> Array:
    """The frame at the picture's size, then the picture."""
    return np.hstack([cv2.resize(rgb, picture.shape[1::-1], interpolation=cv2.INTER_AREA), picture])


def with_scale(picture: Array, max_depth: float) -> Array:
    """Draws the scale over the picture's bottom rows."""
    scale = _scale(picture.shape[1], max_depth)[-len(picture) :]
    picture[-len(scale) :] = scale
    return picture


def _share_of_scale(depth: Array, max_depth: float) -> Array:
    return cv2.log(depth / np.float32(NEAR)) / np.float32(np.log(max_depth / NEAR))


@lru_cache(maxsize=1)
def _palette() -> Array:
    turbo = np.linspace(250, 8, 256).astype(np.uint8)[:, None]
    palette = cv2.cvtColor(cv2.applyColorMap(turbo, cv2.COLORMAP_TURBO), cv2.COLOR_BGR2RGB)
    palette[NO_ANSWER], palette[BEYOND_RANGE] = 0, 255
    return palette


@lru_cache(maxsize=4)
def _scale(width: int, max_depth: float) -> Array:
    strip = np.zeros((22, width, 3), np.uint8)
    strip[:6] = colourise(np.geomspace(NEAR, max_depth, width, dtype=np.float32)[None], max_depth)
    font = (cv2.FONT_HERSHEY_SIMPLEX, 0.4)
    ticks = [tick for tick in TICKS_MM if tick * MM <= max_depth * 1.001]
    for tick in ticks:
        x = round(_share_of_scale(np.array([[tick * MM]]), max_depth).item() * (width - 1))
        label = f"{tick} mm" if tick == ticks[0] else str(tick)
        span = cv2.getTextSize(label, *font, 1)[0][0]
        cv2.line(strip, (x, 0), (x, 8), (255, 255, 255))
        left = min(max(x - span // 2, 1), width - span - 1)
        cv2.putText(strip, label, (left, 19), *font, (255, 255, 255), 1, cv2.LINE_AA)
    return strip
