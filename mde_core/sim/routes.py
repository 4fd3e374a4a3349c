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
    # The root may lie in the larynx, so start where the lumen has stopped widening.
    to_middle = tree.distances.max() / 2 - tree.distances
    start = tree.distances[np.argmax(np.sqrt(tree.radii) * to_middle)]
    tips = [node for node in np.argsort(-tree.distances) if not tree.children[node]]
    routes = []
    for path in map(tree.path_to, tips[:MAX_ROUTES]):
        travelled = tree.distances[path]
        if len(steps := np.arange(start, travelled[-1], ROUTE_STEP)) > 1:
            routes.append(interpolated(steps, travelled, tree.points[path]))
    return routes
