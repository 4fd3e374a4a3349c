"""The ways that a simulated scope takes through an airway's tree."""

import numpy as np
import trimesh

from mde_core.anatomy.centreline import THINNEST_SCOPE_RADIUS, find_tree
from mde_core.utils.arrays import Array, interpolated
from mde_core.utils.units import MM

ROUTE_STEP = 0.5 * MM
MAX_ROUTES = 24


def routes_of(wall: trimesh.Trimesh) -> list[Array]:
    """Polylines from the top of the trachea, with points ROUTE_STEP apart, longest first."""
    tree = find_tree(wall, THINNEST_SCOPE_RADIUS)
    tips = [node for node in np.argsort(-tree.distances) if not tree.children[node]]
    return [
        interpolated(
            np.arange(0, tree.distances[path[-1]], ROUTE_STEP),
            tree.distances[path],
            tree.points[path],
        )
        for path in map(tree.path_to, tips[:MAX_ROUTES])
    ]
