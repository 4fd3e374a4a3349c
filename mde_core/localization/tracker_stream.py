"""Screens a tracker's poses for what shows without the video: dropouts, repeats and jumps."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from mde_core.localization.registration import difference
from mde_core.utils.arrays import Array, length
from mde_core.utils.units import MM

VELOCITY_SPAN = 0.15  # The seconds over which a velocity is taken, to average the tracker's noise.
LONGEST_DROPOUT = 0.3  # In seconds. A longer one could hide a jump.
# How far a shift and a turn may stray from a steady motion: at once, and by acceleration.
JUMP = np.array([2.5 * MM, np.radians(6.0)])
ACCELERATION = np.array([400 * MM, np.radians(900.0)])
STILL = 1.2 * MM  # How far noise may carry a pose that stands still.
REPEAT = 1e-8  # In metres and radians. No sensor is so quiet.


@dataclass(frozen=True, eq=False)
class TrackerPose:
    """What the tracker says of the camera at one frame."""

    seconds: float
    pose: Array  # 4 x 4, from the optical frame to the tracker's world.
    velocity: Array  # Linear and then angular, along the optical frame's axes.
    run: int  # Poses with the same number are joined by a smooth motion.
    still_for: float  # The seconds for which its position has stayed in one place.

    def motion_since(self, earlier: "TrackerPose") -> Array:
        """Return the 4 x 4 transform from this optical frame to the earlier one."""
        return np.asarray(np.linalg.solve(earlier.pose, self.pose))


class TrackerStream:
    """Takes the poses of one world in order."""

    def __init__(self) -> None:
        self._recent: deque[TrackerPose] = deque()
        self._velocity = np.zeros(6)  # Along the world's axes.
        self._run = 0
        self._place, self._arrived = np.full(3, np.inf), 0.0

    def __call__(self, seconds: float, pose: Array) -> TrackerPose | None:
        """Return None for a pose that repeats the last, as that of a stuck tracker does."""
        recent = self._recent
        if recent:
            step, elapsed = _change(pose, recent[-1].pose), seconds - recent[-1].seconds
            if np.abs(step).max() < REPEAT:
                return None
            strayed = length((step - elapsed * self._velocity).reshape(2, 3))
            # The velocity is as old as its span, and is not known at all after one pose.
            allowed = JUMP + ACCELERATION * elapsed * (elapsed + VELOCITY_SPAN) / 2
            if elapsed > LONGEST_DROPOUT or (strayed > allowed).any():
                recent.clear()
                self._run += 1
        while len(recent) > 1 and seconds - recent[1].seconds >= VELOCITY_SPAN:
            recent.popleft()
        self._velocity = np.zeros(6)
        if recent and seconds > recent[0].seconds:
            self._velocity = _change(pose, recent[0].pose) / (seconds - recent[0].seconds)
        elif recent:  # Frames that share a stamp must not pile up.
            recent.clear()
        velocity = (self._velocity.reshape(2, 3) @ pose[:3, :3]).ravel()
        if length(pose[:3, 3] - self._place) > STILL:
            self._place, self._arrived = pose[:3, 3], seconds
        recent.append(TrackerPose(seconds, pose, velocity, self._run, seconds - self._arrived))
        return recent[-1]


def _change(pose: Array, origin: Array) -> Array:
    return np.asarray(difference(pose[None], origin[None])[0])
