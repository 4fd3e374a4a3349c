"""Scans one frame for points on the border of its picture.

A border is a sharp step to the surround, on the convex outline of the lit picture. A dark lumen
lies inside that outline, and where it reaches the frame's edge it fades rather than steps.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from mde_core.utils.arrays import Array, arc_lengths, interpolated, normalized
from mde_core.view.content.area import ContentArea
from mde_core.view.content.surround import TOLERANCE, colour_distance, find_surround

COARSE_SIDE = 128
PROBES = 128
NOISE = 6  # Fewer border points than this prove nothing.
CLEAR = PROBES * 3 // 8  # So many prove a border, whatever lies beside it.
MAX_SPILL, LARGEST_ATTACHMENT = 0.01, 0.35  # Shares of the lit picture.
BRIGHTEST_BLACK = 40  # Video black is 16, and capture cards add to it.
FAINTEST_LIGHT = 8
# Where each probe samples, outward from the outline, in coarse pixels.
PER_CELL = 4
REACH = np.arange(-8 * PER_CELL, 4 * PER_CELL + 1) / PER_CELL


@dataclass(frozen=True)
class BorderScan:
    """The border points of one frame, and the coarse image in which they were found."""

    width: int
    height: int
    black: float
    cell: int  # Frame pixels to a coarse pixel.
    coarse: Array  # RGB, with one pixel from each cell. The next three are on its grid.
    grey: Array
    surround: Array  # 1 on a drawn background.
    usable: Array  # 1 where the user's mask allows.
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

    def allows(self, area: ContentArea, most_spill: float = MAX_SPILL) -> bool:
        """What lies outside a clear border is text or an inset that touches the picture."""
        spill = self.spill(area)
        return spill < most_spill or (spill < LARGEST_ATTACHMENT and self.support(area) >= CLEAR)

    def spill(self, area: ContentArea) -> float:
        """The share of the picture that the area would cut off."""
        return float((area.clearance(*self.lit.T) < -2.5 * self.cell).mean())


def scan_border(rgb: Array, usable: Array | None = None) -> BorderScan | None:
    """Scan an H x W x 3 frame, or return None if it shows no picture on its `usable` pixels."""
    side = min(rgb.shape[:2])
    # With one pixel to a cell, the probes are too short to clear compression's ringing.
    cell = max(side // COARSE_SIDE, 1 if side < 1.75 * COARSE_SIDE else 2)
    fine = _scan_at(rgb, usable, cell)
    if fine is None or len(fine.edges) >= PROBES // 2:
        return fine
    lit_share = len(fine.lit) * (2 * cell) ** 2 / (fine.width * fine.height)
    # The soft rim of an optical field stop is a step only on a coarser grid.
    soft = _scan_at(rgb, usable, 2 * cell) if lit_share < 0.95 else None
    return soft if soft and len(soft.edges) >= len(fine.edges) + PROBES // 4 else fine


def coarse_grid(image: Array, cell: int) -> Array:
    """The first pixel of each cell."""
    columns, rows = image.shape[1] // cell, image.shape[0] // cell
    whole_cells = image[: rows * cell, : columns * cell]
    return cv2.resize(whole_cells, (columns, rows), interpolation=cv2.INTER_NEAREST)


def enlarged(mask: Array, cell: int, height: int, width: int) -> Array:
    """A mask from the coarse grid, on the frame's."""
    options = {"flags": cv2.INTER_NEAREST, "borderMode": cv2.BORDER_REPLICATE}
    return cv2.warpAffine(mask, np.eye(2, 3) * cell, (width, height), **options).view(bool)


def _scan_at(rgb: Array, usable: Array | None, cell: int) -> BorderScan | None:
    height, width = rgb.shape[:2]
    coarse = coarse_grid(rgb, cell)
    grey = cv2.cvtColor(coarse, cv2.COLOR_RGB2GRAY)
    black, surround = _black_level(grey), find_surround(coarse)
    allowed = np.ones_like(grey) if usable is None else coarse_grid(usable.view(np.uint8), cell)
    picture = _largest_lit_region(grey * (allowed > surround), black)
    if picture is None and surround.any():
        # With no picture there is no surround, and screening can name a test pattern.
        surround[:] = 0
        picture = _largest_lit_region(grey * allowed, black)
    if picture is None:
        return None
    filled = cv2.drawContours(np.zeros_like(grey), [picture], 0, 1, cv2.FILLED)
    lit = cv2.findNonZero(filled[::2, ::2]).reshape(-1, 2).astype(np.float32) * (2 * cell)
    points, normals = _spaced_along(cv2.convexHull(picture)[:, 0] * float(cell))
    offsets, is_border = _probe(rgb, points, normals * cell, black)
    edges, normals = (points + normals * (offsets * cell)[:, None])[is_border], normals[is_border]
    return BorderScan(
        width, height, black, cell, coarse, grey, surround, allowed, lit, edges, normals
    )


def border_still_shown(rgb: Array, area: ContentArea, scan: BorderScan) -> int:
    """How many probes across a known area's own outline find a border there."""
    y, x = np.mgrid[: scan.height : scan.cell, : scan.width : scan.cell].astype(np.float32)
    inside = cv2.findNonZero((area.clearance(x, y) > 0).view(np.uint8))
    points, normals = _spaced_along(cv2.convexHull(inside).reshape(-1, 2) * float(scan.cell))
    offsets, is_border = _probe(rgb, points, normals * scan.cell, scan.black)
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
    """Where each probe's colour falls fastest to the one outside, and whether that is a border."""
    table = (points[:, None] + REACH[:, None] * strides[:, None]).astype(np.float32)
    samples = cv2.remap(rgb, table, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
    ends = cv2.resize(samples[:, -PER_CELL:], (1, PROBES), interpolation=cv2.INTER_AREA)
    levels = colour_distance(samples, cv2.repeat(ends, 1, len(REACH))).astype(np.float32)
    window = 2 * PER_CELL
    falls = levels[:, :-window] - levels[:, window:]
    start = falls.argmax(axis=1)
    fall = falls.max(axis=1)
    is_black = cv2.cvtColor(ends, cv2.COLOR_RGB2GRAY)[:, 0] <= black + 3 + 0.04 * fall
    # Any other surround is flat, both along the probe and from one probe to the next.
    neighbours = cv2.addWeighted(np.roll(ends, 1, axis=0), 0.5, np.roll(ends, -1, axis=0), 0.5, 0)
    beyond = np.arange(len(REACH)) >= start[:, None] + window
    is_flat = (colour_distance(ends, neighbours)[:, 0] <= TOLERANCE / 2) & (
        (levels * beyond).sum(axis=1) <= (2 + 0.02 * fall) * beyond.sum(axis=1)
    )
    is_border = (fall >= 0.55 * levels.max(axis=1)) & (
        (is_black & (fall >= FAINTEST_LIGHT)) | (is_flat & (fall >= 2 * FAINTEST_LIGHT))
    )
    # The area under a step tells its position to a fraction of a pixel.
    step = np.take_along_axis(levels, start[:, None] + np.arange(window + 1), axis=1)
    height = (step - step[:, -1:]) / np.maximum(fall, 1)[:, None]
    return REACH[start] + (height.clip(0, 1).sum(axis=1) - 0.5) / PER_CELL, is_border
