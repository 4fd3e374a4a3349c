"""Lays the airway tree and the scope's path out as seen from one side. A template draws them."""

from collections import defaultdict
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from mde_core.utils.arrays import Array, length
from mde_core.utils.units import MM

if TYPE_CHECKING:
    from mde_core.anatomy.tree import AirwayTree

MARGIN = 14.0  # In millimetres, as is all of a map.
PATH_STEP = 0.7 * MM
# title: the LPS axis that runs to the right, and what lies on the left and on the right
SIDES = {"From the front": (0, "right", "left"), "From the left": (1, "front", "back")}


@dataclass(frozen=True)
class TreeMap:
    title: str
    ends: list[str]
    width: float
    height: float
    branches: list[tuple[str, float, str]]  # An airway's name, a diameter and an SVG path.
    path: str  # Through the tracked frames. It breaks wherever the tracking did.
    losses: list[Array]  # Where the tracking ended before the video did.
    limits: list[Array]  # The first and the last position, if there is any.


def tree_maps(tree: "AirwayTree", positions: Array) -> list[TreeMap]:
    """`positions` holds each frame's x, y and z in the CT, or NaN if it is not tracked."""
    return [_tree_map(tree, positions, title) for title in SIDES]


def _tree_map(tree: "AirwayTree", positions: Array, title: str) -> TreeMap:
    axis, *ends = SIDES[title]
    flat = np.eye(3)[:, [axis, 2]] * (1, -1) / MM
    points = tree.points @ flat
    origin = points.min(axis=0) - MARGIN
    points, places = points - origin, positions @ flat - origin
    strokes = defaultdict(list)
    for node, parent in enumerate(tree.parents[1:].tolist(), 1):
        key = str(tree.names[node]), round(4 * tree.radii[node] / MM) / 2
        strokes[key].append(f"M{_spelt(points[parent])}L{_spelt(points[node])}")
    is_tracked = ~np.isnan(positions[:, 0])
    path, last = [], None
    for row in np.flatnonzero(is_tracked):
        if last is None or not is_tracked[row - 1]:
            path.append(f"M{_spelt(places[row])}h0")
        elif length(positions[row] - positions[last]) >= PATH_STEP:
            path.append(f"L{_spelt(places[row])}")
        else:
            continue
        last = row
    width, height = (points.max(axis=0) + MARGIN).round(1).tolist()
    return TreeMap(
        title,
        ends,
        width,
        height,
        [(*key, "".join(parts)) for key, parts in sorted(strokes.items())],
        "".join(path),
        list(places[:-1][is_tracked[:-1] & ~is_tracked[1:]].round(1)),
        list(places[is_tracked][[0, -1]].round(1)) if is_tracked.any() else [],
    )


def _spelt(point: Array) -> str:
    return f"{point[0]:.1f} {point[1]:.1f}"
