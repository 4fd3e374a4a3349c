"""Finds the tree of centre lines in an airway's wall, by shortest paths that shun the wall.

The method is TEASAR (Sato et al., 2000).
"""

from collections.abc import Iterator

import numpy as np
import trimesh
from scipy import ndimage, sparse
from scipy.spatial import KDTree

from mde_core.anatomy.raycast import Raycaster
from mde_core.anatomy.tree import STEP, AirwayTree
from mde_core.utils.arrays import Array, arc_lengths, interpolated, length, normalized
from mde_core.utils.errors import InputError
from mde_core.utils.units import MM

VOXEL = 1.0 * MM
THINNEST_SCOPE_RADIUS = 1.5 * MM
# Less than a scope needs, since a voxel may lie off the axis and a CT understates a thin bronchus.
LEAST_CLEARANCE = 0.7 * MM
LARGEST_AIRWAY = 700 * MM
SHORTEST_AIRWAY = 5 * MM
SMOOTHING = 2.5  # In steps.


def wall_points(surface: trimesh.Trimesh) -> Array:
    """Points that cover the surface densely, however large its triangles are."""
    count = min(int(5 * surface.area / VOXEL**2), 3_000_000)
    return np.asarray(trimesh.sample.sample_surface(surface, count, seed=0)[0])


def wall_kdtree(points: Array) -> KDTree:
    # Queries come from far off the points, where large unbalanced cells are faster.
    return KDTree(points, leafsize=64, balanced_tree=False, compact_nodes=False)


def find_tree(surface: trimesh.Trimesh, clearance: float = LEAST_CLEARANCE) -> AirwayTree:
    """The centre lines of a wall in metres, with no names. It may be open, and lie any way.

    The tree ends where no voxel is `clearance` from the wall.
    """
    if surface.extents.max() > LARGEST_AIRWAY:
        raise InputError(f"the surface is over {LARGEST_AIRWAY / MM:.0f} mm across; is it in mm?")
    kdtree = wall_kdtree(wall_points(surface))
    voxels, clearances, graph = _lumen_graph(surface, kdtree, clearance)
    chains = _chains(voxels, clearances, graph)
    trunk = _without_tip(next(chains)[::-1], voxels, clearances)[::-1]
    points = _smoothed(voxels[_without_tip(trunk, voxels, clearances)], kdtree)
    if len(points) < SHORTEST_AIRWAY / STEP:
        raise InputError("the airway is too short to travel along")
    radii, parents = kdtree.query(points)[0], np.arange(len(points)) - 1
    for chain in chains:
        line = voxels[_without_tip(chain, voxels, clearances)]
        fork, branch = _joined(line, kdtree, points, radii)
        if len(branch) > 2 and _stands_out(branch[-1], kdtree, points, radii):
            parents = np.concatenate([parents, [fork], len(points) + np.arange(len(branch) - 1)])
            points = np.vstack([points, branch])
            radii = np.concatenate([radii, kdtree.query(branch)[0]])
    return AirwayTree(points, radii, parents, np.full(len(points), ""))


def _chains(voxels: Array, clearances: Array, graph: sparse.csr_matrix) -> Iterator[Array]:
    """Paths of voxels, each from the root to the farthest place that none explains."""
    root = _root(voxels, clearances, graph)
    _, previous = sparse.csgraph.dijkstra(graph, False, root, return_predecessors=True)
    steps = sparse.csgraph.dijkstra(graph, False, root, unweighted=True)
    kdtree = KDTree(voxels, balanced_tree=False)
    unexplained, taken = np.ones(len(voxels), bool), np.zeros(len(voxels), bool)
    order = np.argsort(-steps, kind="stable")
    while len(order := order[unexplained[order]]):
        chain = [order[0]]
        while chain[-1] != root:
            chain.append(previous[chain[-1]])
        fresh = [voxel for voxel in chain[::2] if not taken[voxel]]
        taken[chain] = True
        # An oval lumen, or a pit in its wall, reaches this far, and is no branch.
        reach = 1.5 * clearances[fresh] + 2 * MM
        for passed in kdtree.query_ball_point(voxels[fresh], reach, return_sorted=False):
            unexplained[passed] = False
        yield np.array(chain[::-1])


def _root(voxels: Array, clearances: Array, graph: sparse.csr_matrix) -> int:
    """The far end of the wide tube that leads away from where most of the tree's length lies."""
    away = length(voxels - np.average(voxels, axis=0, weights=clearances**-2))
    in_trachea = np.argmax(away * clearances)
    beyond = np.flatnonzero(away >= away[in_trachea])
    parts = sparse.csgraph.connected_components(graph[beyond][:, beyond], directed=False)[1]
    beyond = beyond[parts == parts[beyond == in_trachea]]
    return int(beyond[np.argmax(away[beyond])])


def _without_tip(chain: Array, voxels: Array, clearances: Array) -> Array:
    """A chain without its last part, which leaves the axis for a corner of the blind end."""
    radii = clearances[chain]
    to_tip = length(voxels[chain] - voxels[chain[-1]])
    # The widest ball that nearly holds the tip is the last one on the axis.
    return chain[: np.argmax(radii * (to_tip <= 1.5 * radii)) + 1]


def _joined(line: Array, wall: KDTree, points: Array, radii: Array) -> tuple[int, Array]:
    """The point of the tree at which a line leaves it, and the line's smooth course from there."""
    gaps, nearest = KDTree(points, balanced_tree=False).query(line)
    # In a flat lumen two paths run side by side long before they part.
    start = np.flatnonzero(gaps <= np.maximum(0.3 * radii[nearest], gaps.min())).max()
    fork = int(nearest[start])
    return fork, _smoothed(np.vstack([points[fork], line[start + 1 :]]), wall)[1:]


def _stands_out(tip: Array, wall: KDTree, points: Array, radii: Array) -> bool:
    """Whether the free ball around a branch's tip is clear of all those around the tree."""
    return bool((length(points - tip) - radii).min() > wall.query(tip)[0] + VOXEL)


def _smoothed(line: Array, wall: KDTree) -> Array:
    """Points STEP apart on a smooth line with the same ends, which cuts no corner of the wall."""
    margin = int(4 * SMOOTHING)
    padded = np.pad(line, ((margin, margin), (0, 0)), "reflect", reflect_type="odd")
    shift = ndimage.gaussian_filter1d(padded, SMOOTHING, axis=0)[margin:-margin] - line
    allowed = 0.4 * wall.query(line)[0]
    smooth = line + shift * (allowed / np.maximum(length(shift), allowed))[:, None]
    travelled = arc_lengths(smooth)
    return interpolated(np.arange(0, travelled[-1], STEP), travelled, smooth)


def _lumen_graph(
    surface: trimesh.Trimesh, wall: KDTree, clearance: float
) -> tuple[Array, Array, sparse.csr_matrix]:
    """The largest connected lumen: voxels, their distance to the wall, and the cost of steps."""
    voxels = _enclosed_points(wall.data)
    # Far from the wall, a few of its points give the distance as well as all do.
    radii = wall_kdtree(wall.data[::4]).query(voxels, eps=0.02)[0]
    near = (radii >= clearance) & (radii < 2.5 * MM)
    radii[near] = wall.query(voxels[near])[0]
    if not (radii >= THINNEST_SCOPE_RADIUS).any():
        raise InputError("no lumen of at least 3 mm across was found")
    voxels, radii = voxels[radii >= clearance], radii[radii >= clearance]
    here, there = KDTree(voxels).query_pairs(1.8 * VOXEL, output_type="ndarray").T
    steps, room = length(voxels[here] - voxels[there]), radii[here] + radii[there]
    free = room > steps + 1.0 * MM
    if not free.all():  # A wall may lie between these, in a gap among its points.
        starts, ends = voxels[here[~free]], voxels[there[~free]]
        hits = Raycaster(surface).cast(starts, normalized(ends - starts).astype(np.float32))
        free[~free] = hits.distance > steps[~free]
    cost = (steps * (MM / room) ** 4)[free]
    graph = sparse.csr_matrix((cost, (here[free], there[free])), shape=(len(voxels),) * 2)
    parts = sparse.csgraph.connected_components(graph, directed=False)[1]
    keep = parts == np.bincount(parts).argmax()
    return voxels[keep], radii[keep], graph[keep][:, keep]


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
