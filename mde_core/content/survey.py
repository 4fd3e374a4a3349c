"""What one frame shows of its border.

A border is a sharp step down to black on the convex outline of the lit picture. A dark lumen lies
inside that outline, and where it reaches the frame's edge it fades rather than steps.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from mde_core.arrays import Array, arc_lengths, interpolated, normalized
from mde_core.content.area import ContentArea

COARSE_SIDE = 128
PROBES = 128
NOISE = 6  # Fewer border points than this prove nothing.
BRIGHTEST_BLACK = 40  # Video black is 16, and capture cards add to it.
FAINTEST_LIGHT = 8
# Where each probe samples, outward from the outline, in coarse pixels.
PER_CELL = 4
REACH = np.arange(-8 * PER_CELL, 4 * PER_CELL + 1) / PER_CELL


@dataclass(frozen=True)
class Survey:
    width: int
    height: int
    black: float
    cell: int  # Frame pixels to a coarse pixel.
    lit: Array  # Points all over the picture, N x 2.
    edges: Array  # Points on the border, N x 2.
    normals: Array  # Outward, at `edges`.

    @property
    def tolerance(self) -> float:
        """How far a border point may lie from the true border."""
        return 0.9 + 0.2 * self.cell

    def support(self, area: ContentArea, slack: float = 1.0) -> int:
        """How many border points lie on the area's outline."""
        return int((np.abs(area.clearance(*self.edges.T)) < slack * self.tolerance).sum())

    def spill(self, area: ContentArea) -> float:
        """The share of the picture that the area would cut off."""
        return float((area.clearance(*self.lit.T) < -2.5 * self.cell).mean())


def survey(rgb: Array, usable: Array | None = None) -> Survey | None:
    """None if the frame shows no picture at all. Only `usable` pixels count as picture."""
    cell = max(1, min(rgb.shape[:2]) // COARSE_SIDE)
    fine = _survey_at(rgb, usable, cell)
    if fine is None or len(fine.edges) >= PROBES // 2:
        return fine
    lit_share = len(fine.lit) * (2 * cell) ** 2 / (fine.width * fine.height)
    # The soft rim of an optical field stop is a step only on a coarser grid.
    soft = _survey_at(rgb, usable, 2 * cell) if lit_share < 0.95 else None
    return soft if soft and len(soft.edges) >= len(fine.edges) + PROBES // 4 else fine


def _survey_at(rgb: Array, usable: Array | None, cell: int) -> Survey | None:
    height, width = rgb.shape[:2]
    size = (width // cell, height // cell)
    coarse = cv2.resize(
        rgb[: size[1] * cell, : size[0] * cell], size, interpolation=cv2.INTER_NEAREST
    )
    grey = cv2.cvtColor(coarse, cv2.COLOR_RGB2GRAY)
    black = _black_level(grey)
    if usable is not None:
        grey *= usable[: size[1] * cell : cell, : size[0] * cell : cell]
    picture = _largest_lit_region(grey, black)
    if picture is None:
        return None
    filled = cv2.drawContours(np.zeros_like(grey), [picture], 0, 1, cv2.FILLED)
    lit = np.argwhere(filled[::2, ::2])[:, ::-1].astype(np.float32) * (2 * cell)
    points, normals = _spaced_along(cv2.convexHull(picture)[:, 0] * float(cell))
    offsets, is_border = _probe(rgb, points, normals * cell, black)
    edges = points + normals * (offsets * cell)[:, None]
    return Survey(width, height, black, cell, lit, edges[is_border], normals[is_border])


def border_still_shown(rgb: Array, area: ContentArea, seen: Survey) -> int:
    """How many probes across a known area's own outline find a border there."""
    y, x = np.mgrid[: seen.height : seen.cell, : seen.width : seen.cell].astype(np.float32)
    inside = cv2.findNonZero((area.clearance(x, y) > 0).view(np.uint8))
    points, normals = _spaced_along(cv2.convexHull(inside).reshape(-1, 2) * float(seen.cell))
    offsets, is_border = _probe(rgb, points, normals * seen.cell, seen.black)
    return int((is_border & (np.abs(offsets) < 2)).sum())


def _black_level(grey: Array) -> float:
    rim = np.concatenate([grey[0], grey[-1], grey[:, 0], grey[:, -1]])
    darkest = int(rim.min())
    return float(np.median(rim[rim <= darkest + 12])) if darkest < BRIGHTEST_BLACK else 0.0


def _largest_lit_region(grey: Array, black: float) -> Array | None:
    # The threshold clears JPEG ringing, and the opening clears burnt-in text.
    threshold = black + max(FAINTEST_LIGHT, 0.08 * (int(grey.max()) - black))
    lit = cv2.morphologyEx(
        (grey > threshold).view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8)
    )
    regions = cv2.findContours(lit, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    largest = max(regions, key=cv2.contourArea, default=None)
    if largest is None or cv2.contourArea(largest) < 0.01 * grey.size:
        return None
    return largest


def _spaced_along(hull: Array) -> tuple[Array, Array]:
    """Evenly spaced points on a convex polygon, and their outward normals."""
    closed = np.vstack([hull, hull[:1]])
    travelled = arc_lengths(closed)
    stops = (np.arange(PROBES) + 0.5) / PROBES * travelled[-1]
    points = interpolated(stops, travelled, closed)
    along = normalized(np.roll(points, -1, axis=0) - np.roll(points, 1, axis=0))
    return points, along[:, ::-1] * (1, -1)


def _probe(rgb: Array, points: Array, strides: Array, black: float) -> tuple[Array, Array]:
    """Where brightness falls fastest along each probe, and whether that fall is a border."""
    table = (points[:, None] + REACH[:, None] * strides[:, None]).astype(np.float32)
    samples = cv2.remap(rgb, table, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
    levels = cv2.cvtColor(samples, cv2.COLOR_RGB2GRAY).astype(np.float32) - black
    window = 2 * PER_CELL
    falls = levels[:, :-window] - levels[:, window:]
    start = falls.argmax(axis=1)
    fall = falls.max(axis=1)
    outside = levels[:, -PER_CELL:].mean(axis=1)
    is_border = (
        (fall >= FAINTEST_LIGHT)
        & (fall >= 0.55 * levels.max(axis=1))
        & (outside <= 3 + 0.04 * fall)
    )
    # The area under a step tells its position to a fraction of a pixel.
    step = np.take_along_axis(levels, start[:, None] + np.arange(window + 1), axis=1)
    height = (step - step[:, -1:]) / np.maximum(fall, 1)[:, None]
    return REACH[start] + (height.clip(0, 1).sum(axis=1) - 0.5) / PER_CELL, is_border
