"""A bank of Kalman filters, one for each place where the scope may be.

A filter's twelve coordinates are the pose's six, then their rates.
"""

from dataclasses import dataclass, fields, replace

import numpy as np

from mde_core.localization.registration import Fits, difference, moved
from mde_core.utils.arrays import Array, length
from mde_core.utils.units import MM

# Random walks, as deviations after one second.
SHIFT_NOISE = 2.5 * MM
TURN_NOISE = np.radians(14.0)
AXIAL_ACCELERATION, SIDEWAYS_ACCELERATION = 35 * MM, 15 * MM
ANGULAR_ACCELERATION = np.radians(60.0)
MEMORIES = np.repeat([1.0, 0.3], 3)  # How many seconds a shift and a turn tend to go on for.
# Of a new hypothesis.
FIRST_DEVIATIONS = np.repeat([4 * MM, 0.4, 15 * MM, 0.5], 3)
MET_SHIFT, MET_TURN = 1.5 * MM, np.radians(12.0)  # Hypotheses this close are merged.
PLACE_SHIFT, PLACE_TURN = 6 * MM, np.radians(35.0)  # Beyond either, a pose is another place.


@dataclass(frozen=True, eq=False)
class Hypotheses:
    """One row for each hypothesis."""

    poses: Array  # H x 4 x 4. A rotation with a determinant of -1 stands for a mirrored CT.
    velocities: Array  # H x 6.
    covariances: Array  # H x 12 x 12.
    costs: Array  # The negative log probability of each one's whole history.
    support: Array  # The evidence that each fits better than any other place could by chance.
    advantages: Array  # By how much each has just now fitted better than all other places.
    log_scales: Array  # This and the following are for the latest frame.
    scale_variances: Array
    noise: Array
    ranges: Array
    frame_costs: Array

    @classmethod
    def at(cls, poses: Array) -> "Hypotheses":
        """Start hypotheses at rest."""
        count = len(poses)
        covariances = np.tile(np.diag(FIRST_DEVIATIONS**2), (count, 1, 1))
        return cls(poses, np.zeros((count, 6)), covariances, *np.zeros((8, count)))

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

    def predicted(self, seconds: float, motion: Array | None = None) -> "Hypotheses":
        """Move them on at their velocities, or by a 4 x 4 `motion` in the optical frame."""
        kept = np.exp(-seconds / MEMORIES)
        travel = MEMORIES * (1 - kept)
        transition = np.diag(np.r_[np.ones(6), kept]) + np.diag(travel, k=6)
        axial = self.poses[:, :3, 2, None] * self.poses[:, None, :3, 2]
        push = np.zeros((len(self), 6, 6))
        push[:, :3, :3] = AXIAL_ACCELERATION**2 * axial + SIDEWAYS_ACCELERATION**2 * (
            np.eye(3) - axial
        )
        push[:, 3:, 3:] = ANGULAR_ACCELERATION**2 * np.eye(3)
        covariances = transition @ self.covariances @ transition.T
        covariances[:, :6, :6] += seconds * np.diag(np.repeat([SHIFT_NOISE, TURN_NOISE], 3) ** 2)
        covariances[:, :6, :6] += push * travel**3 / 3
        covariances[:, :6, 6:] += push * travel**2 / 2
        covariances[:, 6:, :6] += push * travel**2 / 2
        covariances[:, 6:, 6:] += push * travel
        if motion is None or not seconds:
            poses, velocities = moved(self.poses, travel * self.velocities), kept * self.velocities
        else:
            poses = self.poses @ motion
            velocities = difference(poses, self.poses) / seconds
        return replace(self, poses=poses, velocities=velocities, covariances=covariances)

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
            ranges=fits.ranges,
            frame_costs=fits.costs,
        )

    def resembling(self, pose: Array) -> Array:
        """Flag those that count as the same place as a 4 x 4 pose."""
        return near(self.poses, pose[None])[:, 0]

    def merged(self) -> "Hypotheses":
        """Sort them by cost, and keep only the best of those that have met."""
        ranked = self[np.lexsort((self.frame_costs, self.costs))]
        return ranked[
            ~np.tril(near(ranked.poses, ranked.poses, MET_SHIFT, MET_TURN), -1).any(axis=1)
        ]


def near(
    first: Array, second: Array, shift: float = PLACE_SHIFT, turn: float = PLACE_TURN
) -> Array:
    """Return M x N flags for the pairs of M and N poses within a distance and an angle."""
    close = length(first[:, None, :3, 3] - second[:, :3, 3]) < shift
    traces = first[:, :3, :3].reshape(-1, 9) @ second[:, :3, :3].reshape(-1, 9).T
    return np.asarray(close & (traces > 1 + 2 * np.cos(turn)))
