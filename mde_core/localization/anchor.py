"""Carries a pose in the CT along with a tracker's motion.

No one rigid transform takes the tracker's world to the CT, since the patient is bent and breathes.
So the transform is a local one, and its error grows with the way and the time from where it held.
"""

from dataclasses import dataclass

import numpy as np

from mde_core.localization.registration import difference, moved
from mde_core.localization.tracker_stream import TrackerPose
from mde_core.utils.arrays import Array, length
from mde_core.utils.units import MM

# Deviations on each axis, of the shift and of the turn, and how far or long they take to build up.
BEND, BEND_LENGTH = np.repeat([1.5 * MM, np.radians(3.5)], 3), 40 * MM
BREATHING, BREATHING_TIME = np.repeat([1.3 * MM, np.radians(1.0)], 3), 1.0
CREEP = np.repeat([0.4 * MM, np.radians(0.3)], 3)  # A random walk, after one second.
TRACKER_NOISE = np.repeat([0.25 * MM, np.radians(0.4)], 3)
VIDEO_MEMORY = 0.3  # The seconds for which the video repeats its error.


@dataclass(frozen=True, eq=False)
class Anchor:
    """A tracker's pose, and where that is in the CT. It is the state of a Kalman filter."""

    tracked: TrackerPose
    pose: Array  # 4 x 4, from the optical frame to the CT.
    covariance: Array  # 6 x 6.

    @property
    def position(self) -> Array:
        return self.pose[:3, 3]

    @property
    def velocity(self) -> Array:
        """Linear and then angular, along the CT's axes."""
        return np.asarray((self.tracked.velocity.reshape(2, 3) @ self.pose[:3, :3].T).ravel())

    def carried(self, tracked: TrackerPose) -> "Anchor":
        """Return the anchor at a later pose of the tracker."""
        pose = self.pose @ tracked.motion_since(self.tracked)
        shift, seconds = pose[:3, 3] - self.position, tracked.seconds - self.tracked.seconds
        lever = np.eye(6)
        lever[:3, 3:] = -cross_matrix(shift)
        drift = (
            BEND**2 * -np.expm1(-length(shift) / BEND_LENGTH)
            + BREATHING**2 * -np.expm1(-seconds / BREATHING_TIME)
            + CREEP**2 * seconds
        )
        return Anchor(tracked, pose, lever @ self.covariance @ lever.T + np.diag(drift))

    def innovation(self, pose: Array) -> Array:
        """Return the six coordinates of the change from this anchor's pose to another."""
        return np.asarray(difference(pose[None], self.pose[None])[0])

    def corrected(self, pose: Array, covariance: Array, elapsed: float) -> "Anchor":
        """Take the video's pose, which comes `elapsed` seconds after its last one."""
        noise = covariance * max(VIDEO_MEMORY / max(elapsed, 1e-3), 1) + np.diag(TRACKER_NOISE**2)
        gain = np.linalg.solve(self.covariance + noise, self.covariance).T
        kept = self.covariance - gain @ self.covariance
        after = moved(self.pose[None], (gain @ self.innovation(pose))[None])[0]
        return Anchor(self.tracked, after, (kept + kept.T) / 2)


def cross_matrix(vector: Array) -> Array:
    """Return the 3 x 3 matrix that takes the cross product with a vector from the left."""
    x, y, z = vector
    return np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
