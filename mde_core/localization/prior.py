"""Where the scope can be, before the frame is looked at. Costs are negative log probabilities."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy.sparse import csgraph, csr_matrix

from mde_core.anatomy.tree import AirwayTree
from mde_core.localization.registration import difference
from mde_core.utils.arrays import Array, length
from mde_core.utils.units import MM

HIGHEST_COST = 30.0  # Nothing is ruled out, since the last tracked pose may have been wrong.
BELOW_TRACHEA = 8.0  # The cost of starting anywhere else.
# The deviations of the scope's move from the last tracked pose: at once, and for each second.
SHIFT, SPEED = 2.5 * MM, 20 * MM
TURN, TURN_RATE = 0.2, 0.6
SHORT_CUT = 3.0  # In radii. At a fork, the nearest point may lie on either branch.
IN_THE_WALL = 20.0  # The cost of lying two radii from the centre line.


@dataclass(frozen=True, eq=False)
class MotionPrior:
    """The scope starts in the trachea, and later is within reach of the last tracked pose."""

    tree: AirwayTree
    last_pose: Array | None = None
    seconds_since: float = 0.0

    @cached_property
    def node_costs(self) -> Array:
        """The cost of each of the tree's points."""
        if self.last_pose is None:
            return np.where(self.tree.generations == 0, 0.0, BELOW_TRACHEA)
        return self._shift_costs(length(self.tree.points - self.last_pose[:3, 3]), self._ways)

    def costs(self, poses: Array) -> Array:
        """Return the cost of each of H x 4 x 4 poses."""
        nodes = self.tree.nearest(poses[:, :3, 3])
        if self.last_pose is None:
            return np.asarray(self.node_costs[nodes])
        moves = difference(poses, self.last_pose[None])
        turns = length(moves[:, 3:]) / (TURN + TURN_RATE * self.seconds_since)
        costs = self._shift_costs(length(moves[:, :3]), self._ways[nodes]) + turns**2 / 2
        return np.asarray(np.minimum(costs, HIGHEST_COST))

    @cached_property
    def _ways(self) -> Array:
        """The way along the tree from the last pose to each point, less the corners it can cut."""
        assert self.last_pose is not None
        node = int(self.tree.nearest(self.last_pose[None, :3, 3])[0])
        return np.asarray(
            csgraph.dijkstra(_graph(self.tree), indices=node) - SHORT_CUT * self.tree.radii[node]
        )

    def _shift_costs(self, straight: Array, ways: Array) -> Array:
        shifts = np.maximum(straight, ways) / (SHIFT + SPEED * self.seconds_since)
        return np.asarray(np.minimum(shifts**2 / 2, HIGHEST_COST))


@lru_cache(maxsize=1)
def _graph(tree: AirwayTree) -> csr_matrix:
    count, parents = len(tree.parents), tree.parents[1:]
    steps = tree.distances[1:] - tree.distances[parents]
    down = csr_matrix((steps, (parents, np.arange(1, count))), shape=(count, count))
    return down + down.T


def wall_costs(tree: AirwayTree, positions: Array) -> Array:
    """Return the cost of each of H x 3 positions for lying outside the lumen."""
    nodes = tree.nearest(positions)
    radii = length(positions - tree.points[nodes]) / (tree.radii[nodes] + 1 * MM)
    return np.asarray(IN_THE_WALL * np.maximum(radii - 1, 0) ** 2)
