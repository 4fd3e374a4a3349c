"""The ways that a simulated scope takes through an airway's tree."""

import numpy as np

from mde_core.anatomy.centreline import THINNEST_SCOPE_RADIUS
from mde_core.anatomy.tree import AirwayTree
from mde_core.utils.arrays import Array, interpolated
from mde_core.utils.errors import InputError
from mde_core.utils.units import MM

ROUTE_STEP = 0.5 * MM
MAX_ROUTES = 24


def routes_of(tree: AirwayTree) -> list[Array]:
    """Polylines from the top of the trachea, with points ROUTE_STEP apart, longest first."""
    is_open = tree.summed_from_root(1 * (tree.radii < THINNEST_SCOPE_RADIUS)) == 0
    left = np.where(is_open, tree.distances, 0)
    routes: list[Array] = []
    while left.max() > 0 and len(routes) < MAX_ROUTES:
        path = tree.path_to(int(np.argmax(left)))
        fresh = path[left[path] > 0]
        left[path] = 0
        # A way that ends in the mouth of a branch shows nothing new.
        if np.ptp(tree.distances[fresh]) > 1.5 * tree.radii[fresh[0]] + 2 * MM:
            travelled = tree.distances[path]
            steps = np.arange(0, travelled[-1], ROUTE_STEP)
            routes.append(interpolated(steps, travelled, tree.points[path]))
    if not routes:
        raise InputError("the airway is too short to travel along; give camera poses with --poses")
    return routes
