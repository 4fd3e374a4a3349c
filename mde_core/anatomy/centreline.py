"""Routes along the middle of an airway, from the trachea to its branches."""

import numpy as np
import trimesh
from scipy import ndimage, sparse
from scipy.spatial import KDTree

from mde_core.utils.arrays import Array, arc_lengths, interpolated, length
from mde_core.utils.errors import InputError
from mde_core.utils.units import MM

VOXEL = 1.0 * MM
ROUTE_STEP = 0.5 * MM
NARROWEST_RADIUS = 1.5 * MM
MAX_ROUTES = 24
LARGEST_AIRWAY = 700 * MM


def wall_points(surface: trimesh.Trimesh) -> Array:
    """Points that cover the surface densely, however large its triangles are."""
    count = min(int(5 * surface.area / VOXEL**2), 3_000_000)
    return np.asarray(trimesh.sample.sample_surface(surface, count, seed=0)[0])


def wall_kdtree(points: Array) -> KDTree:
    # Queries come from far off the points, where large unbalanced cells are faster.
    return KDTree(points, leafsize=64, balanced_tree=False, compact_nodes=False)


def find_routes(surface: trimesh.Trimesh) -> list[Array]:
    """Polylines with points ROUTE_STEP apart, longest first, which all start in the trachea."""
    if surface.extents.max() > LARGEST_AIRWAY:
        raise InputError(f"the surface is over {LARGEST_AIRWAY / MM:.0f} mm across; is it in mm?")
    points, radii, graph = _lumen_graph(wall_points(surface))
    # The trachea's top is the wide place farthest from where most of the tree's length lies.
    middle = np.average(points, axis=0, weights=radii**-2)
    root = int(np.argmax(length(points - middle) * np.sqrt(radii)))
    _, previous = sparse.csgraph.dijkstra(graph, False, root, return_predecessors=True)
    steps_from_root = sparse.csgraph.dijkstra(graph, False, root, unweighted=True)
    kdtree = KDTree(points)
    routes: list[Array] = []
    while steps_from_root.max() > 0 and len(routes) < MAX_ROUTES:
        chain = [int(np.argmax(steps_from_root))]
        while chain[-1] != root:
            chain.append(previous[chain[-1]])
        fresh = [node for node in chain[::2] if steps_from_root[node] > 0]
        for passed in kdtree.query_ball_point(points[fresh], 1.5 * radii[fresh] + 4 * MM):
            steps_from_root[passed] = 0
        # The far end runs out to the wall.
        if len(chain) > 8:
            routes.append(_smoothed(points[chain[:3:-1]]))
    if not routes:
        raise InputError("the airway is too short to travel along; give camera poses with --poses")
    return routes


def _lumen_graph(wall: Array) -> tuple[Array, Array, sparse.csr_matrix]:
    """The largest connected lumen: points, their distance to the wall, and the cost of steps."""
    points = _enclosed_points(wall)
    radii = wall_kdtree(wall[::4]).query(points, eps=0.02)[0]
    points, radii = points[radii >= NARROWEST_RADIUS], radii[radii >= NARROWEST_RADIUS]
    if len(points) < 2:
        raise InputError("no lumen of at least 3 mm across was found; give poses with --poses")
    here, there = KDTree(points).query_pairs(1.8 * VOXEL, output_type="ndarray").T
    cost = length(points[here] - points[there]) * (MM / (radii[here] + radii[there])) ** 4
    graph = sparse.csr_matrix((cost, (here, there)), shape=(len(points),) * 2)
    parts = sparse.csgraph.connected_components(graph, directed=False)[1]
    keep = parts == np.bincount(parts).argmax()
    return points[keep], radii[keep], graph[keep][:, keep]


def _enclosed_points(wall: Array) -> Array:
    """Voxels with wall on five of six sides. This needs no closed mesh and no normals."""
    origin = wall.min(axis=0)
    cells = np.rint((wall - origin) / VOXEL).astype(int)
    occupied = np.zeros(cells.max(axis=0) + 1, bool)
    occupied[tuple(cells.T)] = True
    walled = np.zeros(occupied.shape, np.uint8)
    for axis in range(3):
        walled += np.logical_or.accumulate(occupied, axis)
        walled += np.flip(np.logical_or.accumulate(np.flip(occupied, axis), axis), axis)
    return np.argwhere((walled >= 5) & ~occupied) * VOXEL + origin


def _smoothed(chain: Array) -> Array:
    smooth = ndimage.gaussian_filter1d(chain, 2.5, axis=0, mode="nearest")
    travelled = arc_lengths(smooth)
    steps = np.arange(0, travelled[-1], ROUTE_STEP)
    return interpolated(steps, travelled, smooth)
