"""Where the scope can be, before the frame is looked at. Costs are negative log probabilities."""

from dataclasses import dataclass

import numpy as np

from mde_core.anatomy.tree import AirwayTree
from mde_core.localization.registration import difference
from mde_core.utils.arrays import Array, length
from mde_core.utils.units import MM

HIGHEST_COST = 30.0  # Nothing is ruled out, since the last tracked pose may have been wrong.
BELOW_TRACHEA = 8.0  # The cost of starting anywhere else.
# The deviations of the scope's move from the last tracked pose: at once, and for each second.
SHIFT, SPEED = 2.5 * MM, 20 * MM
TURN, TURN_RATE = 0.2, 0.6
IN_THE_WALL = 20.0  # The cost of lying two radii from the centre line.


@dataclass(frozen=True, eq=False)
class MotionPrior:
    """The scope starts in the trachea, and later is within reach of the last tracked pose."""

    tree: AirwayTree
    last_pose: Array | None = None
    seconds_since: float = 0.0

    def node_costs(self) -> Array:
        """Return the cost of each of the tree's points."""
        if self.last_pose is None:
            return np.where(self.tree.generations == 0, 0.0, BELOW_TRACHEA)
        return self._shift_costs(self.tree.points - self.last_pose[:3, 3])

    def costs(self, poses: Array) -> Array:
        """Return the cost of each of H x 4 x 4 poses."""
        if self.last_pose is None:
            return np.asarray(self.node_costs()[self.tree.nearest(poses[:, :3, 3])])
        moves = difference(poses, self.last_pose[None])
        turns = length(moves[:, 3:]) / (TURN + TURN_RATE * self.seconds_since)
        return np.asarray(np.minimum(self._shift_costs(moves[:, :3]) + turns**2 / 2, HIGHEST_COST))

    def _shift_costs(self, shifts: Array) -> Array:
        reach = SHIFT + SPEED * self.seconds_since
        return np.asarray(np.minimum((length(shifts) / reach) ** 2 / 2, HIGHEST_COST))


def wall_costs(tree: AirwayTree, positions: Array) -> Array:
    """Return the cost of each of H x 3 positions for lying outside the lumen."""
    nodes = tree.nearest(positions)
    radii = length(positions - tree.points[nodes]) / (tree.radii[nodes] + 1 * MM)
    return np.asarray(IN_THE_WALL * np.maximum(radii - 1, 0) ** 2)
