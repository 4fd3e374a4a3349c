"""A bank of Kalman filters, one for each place where the scope may be.

A filter's nine coordinates are the pose's six, then the velocity.
"""

from dataclasses import dataclass, fields, replace

import numpy as np

from mde_core.localization.registration import Fits, difference
from mde_core.utils.arrays import Array, length
from mde_core.utils.units import MM

# Random walks, as deviations after one second.
SHIFT_NOISE = 2.5 * MM
TURN_NOISE = np.radians(14.0)
AXIAL_ACCELERATION, SIDEWAYS_ACCELERATION = 35 * MM, 15 * MM
VELOCITY_MEMORY = 1.0  # In seconds.
# Of a new hypothesis.
FIRST_DEVIATIONS = np.repeat([4 * MM, 0.4, 15 * MM], 3)
SAME_PLACE, SAME_TURN = 1.5 * MM, np.radians(12.0)


@dataclass(frozen=True, eq=False)
class Hypotheses:
    """One row for each hypothesis."""

    poses: Array  # H x 4 x 4. A rotation with a determinant of -1 stands for a mirrored CT.
    velocities: Array
    covariances: Array  # H x 9 x 9.
    costs: Array  # The negative log probability of each one's whole history.
    support: Array  # The evidence that each fits better than any other place could by chance.
    advantages: Array  # By how much each has just now fitted better than all other places.
    log_scales: Array  # This and the following are for the latest frame.
    scale_variances: Array
    noise: Array
    frame_costs: Array

    @classmethod
    def at(cls, poses: Array) -> "Hypotheses":
        """Start hypotheses at rest."""
        count = len(poses)
        covariances = np.tile(np.diag(FIRST_DEVIATIONS**2), (count, 1, 1))
        return cls(poses, np.zeros((count, 3)), covariances, *np.zeros((7, count)))

    def __len__(self) -> int:
        return len(self.poses)

    def __getitem__(self, rows: Array | slice | list[int]) -> "Hypotheses":
        return Hypotheses(*(getattr(self, each.name)[rows] for each in fields(self)))

    def __add__(self, other: "Hypotheses") -> "Hypotheses":
        names = [each.name for each in fields(self)]
        return Hypotheses(*(np.concatenate([getattr(self, n), getattr(other, n)]) for n in names))

    @property
    def positions(self) -> Array:
        return self.poses[:, :3, 3]

    @property
    def mirrored(self) -> Array:
        return np.asarray(np.linalg.det(self.poses) < 0)

    @property
    def information(self) -> Array:
        """The H x 6 x 6 inverse covariances of the poses."""
        return np.linalg.inv(self.covariances[:, :6, :6])

    def predicted(self, seconds: float) -> "Hypotheses":
        """Move them on at their velocities."""
        kept = np.exp(-seconds / VELOCITY_MEMORY)
        travel = VELOCITY_MEMORY * (1 - kept)
        poses = self.poses.copy()
        poses[:, :3, 3] += travel * self.velocities
        transition = np.diag(np.repeat([1, 1, kept], 3)) + travel * np.eye(9, k=6)
        axial = self.poses[:, :3, 2, None] * self.poses[:, None, :3, 2]
        push = AXIAL_ACCELERATION**2 * axial + SIDEWAYS_ACCELERATION**2 * (np.eye(3) - axial)
        covariances = transition @ self.covariances @ transition.T
        covariances += seconds * np.diag(np.repeat([SHIFT_NOISE, TURN_NOISE, 0], 3) ** 2)
        covariances[:, :3, :3] += push * travel**3 / 3
        covariances[:, :3, 6:] += push * travel**2 / 2
        covariances[:, 6:, :3] += push * travel**2 / 2
        covariances[:, 6:, 6:] += push * travel
        return replace(
            self, poses=poses, velocities=kept * self.velocities, covariances=covariances
        )

    def corrected(self, fits: Fits) -> "Hypotheses":
        """Take the poses that were registered with these as priors. The velocities follow."""
        gain = self.covariances[:, :, :6] @ self.information
        change = (gain @ difference(fits.poses, self.poses)[..., None])[..., 0]
        learnt = self.covariances[:, :6, :6] - fits.covariances[:, :6, :6]
        covariances = self.covariances - gain @ learnt @ gain.transpose(0, 2, 1)
        return replace(
            self,
            poses=fits.poses,
            velocities=self.velocities + change[:, 6:],
            covariances=(covariances + covariances.transpose(0, 2, 1)) / 2,
            log_scales=fits.log_scales,
            scale_variances=fits.covariances[:, 6, 6],
            noise=fits.noise,
            frame_costs=fits.costs,
        )

    def near(self, shift: float, turn: float) -> Array:
        """Return H x H flags for the pairs that lie within a distance and an angle."""
        rotations = self.poses[:, :3, :3].reshape(-1, 9)
        close = length(self.positions[:, None] - self.positions) < shift
        return np.asarray(close & (rotations @ rotations.T > 1 + 2 * np.cos(turn)))

    def merged(self) -> "Hypotheses":
        """Sort them by cost, and keep only the best of those that have met."""
        ranked = self[np.lexsort((self.frame_costs, self.costs))]
        return ranked[~np.tril(ranked.near(SAME_PLACE, SAME_TURN), -1).any(axis=1)]
