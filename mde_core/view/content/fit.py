"""Fits a circle, an octagon or a letterbox to the border points of one frame."""

from dataclasses import replace
from itertools import product

import cv2
import numpy as np

from mde_core.utils.arrays import Array
from mde_core.view.content.area import Box, ContentArea, Line
from mde_core.view.content.circle import fit_circle
from mde_core.view.content.surround import TOLERANCE
from mde_core.view.content.survey import MAX_SPILL, NOISE, Survey

MIN_POINTS_ON_SIDE = 8
MIN_POINTS_ON_CUT = 4


def fit_area(seen: Survey) -> ContentArea:
    """The shape that explains most of the border, or the whole frame."""
    box = ContentArea(_off_the_surround(seen, _fit_box(seen, seen.edges, seen.normals)))
    shapes = [ContentArea.whole(seen.width, seen.height), box, _with_cut_corners(seen, box)]
    shapes = [shape for shape in shapes if seen.allows(shape)]
    best = max(shapes, key=seen.support)
    # An ellipse can bend to more shapes than a circle, so it must explain clearly more.
    for stretched, lead in ((False, 0), (True, NOISE)):
        rounded = _round_area(seen, stretched)
        if rounded and seen.support(rounded) > seen.support(best) + lead:
            best = rounded
    return best


def _round_area(seen: Survey, stretched: bool) -> ContentArea | None:
    # Points on a letterbox's bars would pull the circle flat.
    circle = fit_circle(
        seen.edges[np.abs(seen.normals).max(axis=1) < 0.998], seen.tolerance, stretched
    )
    if circle is None or circle[2] > max(seen.width, seen.height):
        return None
    disc = replace(ContentArea.whole(seen.width, seen.height), circle=circle)
    inside = disc.clearance(*seen.edges.T) > 2 * seen.tolerance
    area = replace(disc, box=_fit_box(seen, seen.edges[inside], seen.normals[inside]))
    return area if seen.allows(area) else None


def _fit_box(seen: Survey, edges: Array, normals: Array) -> Box:
    whole = ContentArea.whole(seen.width, seen.height).box
    sides = list(whole)
    found = set()
    for side, (sign, axis) in enumerate(product((-1, 1), (0, 1))):
        places = edges[sign * normals[:, axis] > 0.98, axis]
        if len(places) >= MIN_POINTS_ON_SIDE:
            aligned = places[np.abs(places - np.median(places)) < 0.6 * seen.tolerance]
            if len(aligned) >= max(MIN_POINTS_ON_SIDE, 0.6 * len(places)):
                # A drawn side lies between two pixels. One that is three quarters lit is kept.
                sides[side] = sign * float(np.floor(sign * np.median(aligned) - 0.25) + 0.5)
                found.add(side)
    # A bar that lies against a dark lumen is taken to mirror the bar opposite.
    for side in found:
        if (opposite := (side + 2) % 4) not in found:
            mirrored = sides.copy()
            mirrored[opposite] = whole[side] + whole[opposite] - sides[side]
            if seen.spill(ContentArea(_as_box(mirrored))) == 0:
                sides = mirrored
    return _as_box(sides)


def _off_the_surround(seen: Survey, box: Box) -> Box:
    """Moves in each side that too few probes found, where a background lies beyond the picture."""
    sides, drawn = list(box), (seen.surround > 0) & (seen.grey > seen.black + TOLERANCE)
    for side, (sign, axis) in enumerate(product((-1, 1), (0, 1))):
        places = np.arange(drawn.shape[1 - axis]) * seen.cell
        last = (sign * seen.lit[:, axis]).max()
        beyond = (sign * places > last + 2 * seen.cell) & (sign * places < sign * box[side])
        if beyond.sum() > 2 and np.compress(beyond, drawn, 1 - axis).mean() > 0.7:
            sides[side] = float(sign * last)
    return _as_box(sides)


def _as_box(sides: list[float]) -> Box:
    left, top, right, bottom = sides
    return left, top, right, bottom


def _with_cut_corners(seen: Survey, box: ContentArea) -> ContentArea:
    """One straight dark corner may be a lumen behind a fold. A border cuts all four."""
    centre = np.reshape(box.box, (2, 2)).mean(axis=0)
    off_sides = box.clearance(*seen.edges.T) > seen.tolerance
    corners = list(product((-1, 1), repeat=2))
    cuts = {}
    for corner in corners:
        facing = (seen.normals * corner > 0.15).all(axis=1)
        # Folding every corner onto the bottom right one makes their cuts interchangeable.
        if line := _fit_cut((seen.edges[off_sides & facing] - centre) * corner, seen.tolerance):
            cuts[corner] = line
    if len(cuts) < 2:
        return box
    typical = sorted(cuts.values(), key=lambda line: line[2])[len(cuts) // 2]
    unfolded = []
    for corner in corners:
        own = cuts.get(corner, typical)
        # A cut unlike the others is the rim of a lumen.
        a, b, c = own if abs(own[2] - typical[2]) < 3 * seen.tolerance else typical
        a, b = a * corner[0], b * corner[1]
        unfolded.append((a, b, c + float(centre @ (a, b))))
    area = replace(box, cuts=tuple(unfolded))
    return area if seen.allows(area, MAX_SPILL / 4) else box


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
