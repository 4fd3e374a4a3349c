"""An airway's centre line as a tree, with the radius and the name at each point."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from mde_core.utils.arrays import Array, length, normalized
from mde_core.utils.units import MM

STEP = 1.0 * MM


@dataclass(frozen=True, eq=False)
class AirwayTree:
    """N points about STEP apart, in LPS metres. The first is the root, atop the trachea."""

    points: Array
    radii: Array  # The distance to the nearest wall.
    parents: Array  # -1 at the root. A parent comes before its children.
    names: Array  # "" where there is none.

    @cached_property
    def directions(self) -> Array:
        """Unit vectors along the centre line, away from the root."""
        steps = self._steps.copy()
        steps[0] = steps[1]
        return normalized(steps)

    @cached_property
    def distances(self) -> Array:
        """The way along the tree from the root."""
        return self.summed_from_root(length(self._steps))

    @cached_property
    def generations(self) -> Array:
        """How many forks lie between the root and each point."""
        is_fork = np.array([len(each) > 1 for each in self.children] + [False])
        return self.summed_from_root(is_fork[self.parents].astype(int))

    @cached_property
    def children(self) -> list[list[int]]:
        children: list[list[int]] = [[] for _ in self.parents]
        for node, parent in enumerate(self.parents[1:].tolist(), 1):
            children[parent].append(node)
        return children

    def nearest(self, points: Array) -> Array:
        """The index of the tree's nearest point to each of M x 3 `points`."""
        return np.asarray(self._kdtree.query(points)[1])

    def path_to(self, node: int) -> Array:
        """The indices from the root to `node`."""
        path = [node]
        while path[-1]:
            path.append(self.parents[path[-1]])
        return np.array(path[::-1])

    def below(self, node: int) -> Array:
        """The mask of `node` and all that is reached through it."""
        return self.summed_from_root((np.arange(len(self.parents)) == node).astype(int)) > 0

    def summed_from_root(self, values: Array) -> Array:
        """Each point's value plus those of its ancestors."""
        sums = values.tolist()
        for node, parent in enumerate(self.parents[1:].tolist(), 1):
            sums[node] += sums[parent]
        return np.array(sums)

    def summed_from_tips(self, values: Array) -> Array:
        """Each point's value plus those of all below it."""
        sums = values.copy()
        for node in range(len(sums) - 1, 0, -1):
            sums[self.parents[node]] += sums[node]
        return sums

    @cached_property
    def _steps(self) -> Array:
        return np.asarray(self.points - self.points[np.maximum(self.parents, 0)])

    @cached_property
    def _kdtree(self) -> KDTree:
        return KDTree(self.points)
