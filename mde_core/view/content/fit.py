"""Fits a circle, an octagon or a letterbox to the border points of one frame."""

from dataclasses import replace
from itertools import product

import cv2
import numpy as np

from mde_core.utils.arrays import Array
from mde_core.view.content.area import Box, Circle, ContentArea, Line
from mde_core.view.content.border_scan import MAX_SPILL, NOISE, BorderScan
from mde_core.view.content.surround import TOLERANCE

MIN_POINTS_ON_SIDE = 8
MIN_POINTS_ON_CUT = 4
MIN_POINTS_ON_CIRCLE = 25
MAX_STRETCH = 1.6  # Of an ellipse, which a circle becomes where pixels are not square.


def fit_area(scan: BorderScan) -> ContentArea:
    """The shape that explains most of the border, or the whole frame."""
    box = ContentArea(_off_the_surround(scan, _fit_box(scan, scan.edges, scan.normals)))
    shapes = [ContentArea.whole(scan.width, scan.height), box, _with_cut_corners(scan, box)]
    shapes = [shape for shape in shapes if scan.allows(shape)]
    best = max(shapes, key=scan.support)
    # An ellipse can bend to more shapes than a circle, so it must explain clearly more.
    for stretched, lead in ((False, 0), (True, NOISE)):
        rounded = _round_area(scan, stretched)
        if rounded and scan.support(rounded) > scan.support(best) + lead:
            best = rounded
    return best


def _round_area(scan: BorderScan, stretched: bool) -> ContentArea | None:
    # Points on a letterbox's bars would pull the circle flat.
    circle = _fit_circle(
        scan.edges[np.abs(scan.normals).max(axis=1) < 0.998], scan.tolerance, stretched
    )
    if circle is None or circle[2] > max(scan.width, scan.height):
        return None
    disc = replace(ContentArea.whole(scan.width, scan.height), circle=circle)
    inside = disc.clearance(*scan.edges.T) > 2 * scan.tolerance
    area = replace(disc, box=_fit_box(scan, scan.edges[inside], scan.normals[inside]))
    return area if scan.allows(area) else None


def _fit_box(scan: BorderScan, edges: Array, normals: Array) -> Box:
    whole = ContentArea.whole(scan.width, scan.height).box
    sides = list(whole)
    found = set()
    for side, (sign, axis) in enumerate(product((-1, 1), (0, 1))):
        places = edges[sign * normals[:, axis] > 0.98, axis]
        if len(places) >= MIN_POINTS_ON_SIDE:
            aligned = places[np.abs(places - np.median(places)) < 0.6 * scan.tolerance]
            if len(aligned) >= max(MIN_POINTS_ON_SIDE, 0.6 * len(places)):
                # A drawn side lies between two pixels. One that is three quarters lit is kept.
                sides[side] = sign * float(np.floor(sign * np.median(aligned) - 0.25) + 0.5)
                found.add(side)
    # A bar that lies against a dark lumen is taken to mirror the bar opposite.
    for side in found:
        if (opposite := (side + 2) % 4) not in found:
            mirrored = sides.copy()
            mirrored[opposite] = whole[side] + whole[opposite] - sides[side]
            if scan.spill(ContentArea(_as_box(mirrored))) == 0:
                sides = mirrored
    return _as_box(sides)


def _off_the_surround(scan: BorderScan, box: Box) -> Box:
    """Moves in each side that too few probes found, where a background lies beyond the picture."""
    sides, drawn = list(box), (scan.surround > 0) & (scan.grey > scan.black + TOLERANCE)
    for side, (sign, axis) in enumerate(product((-1, 1), (0, 1))):
        places = np.arange(drawn.shape[1 - axis]) * scan.cell
        last = (sign * scan.lit[:, axis]).max()
        beyond = (sign * places > last + 2 * scan.cell) & (sign * places < sign * box[side])
        if beyond.sum() > 2 and np.compress(beyond, drawn, 1 - axis).mean() > 0.7:
            sides[side] = float(sign * last)
    return _as_box(sides)


def _as_box(sides: list[float]) -> Box:
    left, top, right, bottom = sides
    return left, top, right, bottom


def _with_cut_corners(scan: BorderScan, box: ContentArea) -> ContentArea:
    """One straight dark corner may be a lumen behind a fold. A border cuts all four."""
    centre = np.reshape(box.box, (2, 2)).mean(axis=0)
    off_sides = box.clearance(*scan.edges.T) > scan.tolerance
    corners = list(product((-1, 1), repeat=2))
    cuts = {}
    for corner in corners:
        facing = (scan.normals * corner > 0.15).all(axis=1)
        # Folding every corner onto the bottom right one makes their cuts interchangeable.
        if line := _fit_cut((scan.edges[off_sides & facing] - centre) * corner, scan.tolerance):
            cuts[corner] = line
    if len(cuts) < 2:
        return box
    typical = sorted(cuts.values(), key=lambda line: line[2])[len(cuts) // 2]
    unfolded = []
    for corner in corners:
        own = cuts.get(corner, typical)
        # A cut unlike the others is the rim of a lumen.
        a, b, c = own if abs(own[2] - typical[2]) < 3 * scan.tolerance else typical
        a, b = a * corner[0], b * corner[1]
        unfolded.append((a, b, c + float(centre @ (a, b))))
    area = replace(box, cuts=tuple(unfolded))
    return area if scan.allows(area, MAX_SPILL / 4) else box


def _fit_cut(points: Array, tolerance: float) -> Line | None:
    if len(points) < MIN_POINTS_ON_CUT:
        return None
    dx, dy, x, y = (
        cv2.fitLine(points.astype(np.float32), cv2.DIST_L1, 0, 0.01, 0.01).ravel().tolist()
    )
    a, b = abs(dy), abs(dx)
    # A rounded corner bulges from its line. Taking the inner points keeps black out of the area.
    beyond = (points - (x, y)) @ (a, b)
    near = beyond[np.abs(beyond) < 3 * tolerance]
    if len(near) < MIN_POINTS_ON_CUT:
        return None
    return a, b, a * x + b * y + float(np.quantile(near, 0.2))


def _fit_circle(points: Array, tolerance: float, stretched: bool) -> Circle | None:
    """Fit a circle, or if `stretched` an ellipse, to N x 2 points. `tolerance` is in pixels.

    RANSAC runs with a fixed seed, so that a frame always gives the same answer.
    """
    if len(points) < MIN_POINTS_ON_CIRCLE:
        return None
    # x^2 + y^2 = a x + b y + c + d y^2 is linear in its unknowns, and a circle has d = 0.
    x, y = points.T
    terms = np.column_stack([x, y, np.ones_like(x), y**2 * stretched])
    squares = x**2 + y**2

    def circles(solutions: Array) -> tuple[Array, Array]:
        a, b, c, d = solutions.T[..., None]
        squeeze = np.clip(1 - d, MAX_STRETCH**-2, MAX_STRETCH**2)
        cx, cy = a / 2, b / (2 * squeeze)
        radius = np.sqrt(np.abs(c + cx**2 + squeeze * cy**2))
        residuals = np.abs(np.sqrt((x - cx) ** 2 + squeeze * (y - cy) ** 2) - radius)
        return np.hstack([cx, cy, radius, radius / np.sqrt(squeeze)]), residuals < tolerance

    draws = np.random.default_rng(0).integers(len(points), size=(48, 3 + stretched))
    _, near = circles((np.linalg.pinv(terms[draws]) @ squares[draws, None])[..., 0])
    inliers = near[near.sum(axis=1).argmax()]
    for _ in range(2):
        if inliers.sum() < MIN_POINTS_ON_CIRCLE:
            return None
        solution = np.linalg.lstsq(terms[inliers], squares[inliers], rcond=None)[0]
        (circle,), (inliers,) = circles(solution[None])
    cx, cy, rx, ry = circle.tolist()
    return cx, cy, rx, ry
