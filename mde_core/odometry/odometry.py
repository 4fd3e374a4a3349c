"""Visual odometry: each frame is aligned with a keyframe a few millimetres back.

`Odometry.register` needs only the frames. A client with more knowledge, such as the scale
estimator, runs its steps itself: `align` from an initial guess, and then `accept` or `reject`.
"""

import math
from collections import deque
from dataclasses import dataclass, replace

import cv2
import numpy as np

from mde_core.geometry.pose import Tracking, angle, distance, relative
from mde_core.odometry.alignment import Alignment, align
from mde_core.odometry.pyramid import ImagePyramid
from mde_core.utils.arrays import Array
from mde_core.utils.units import MM

KEYFRAME_SPACING, MAX_KEYFRAMES = 0.8 * MM, 24
BEST_BASELINE, MIN_BASELINE = 0.4, 2 * MM  # A share of the median range, and a length.
MAX_VIEW_ANGLE = np.radians(35.0)  # Between a frame and its reference keyframe.
MIN_NCC, MIN_NCC_WIDE_BASELINE = 0.22, 0.27
MAX_ROTATION_CORRECTION, MAX_LOG_RANGE_RATIO = np.radians(6.0), 0.7
MAX_FAILURES = 2  # After more in a row, the keyframes are given up.
# What is added along the optical axis to a constant-velocity guess, in median ranges.
FORWARD_SEARCH = np.linspace(-0.15, 0.15, 7)


@dataclass(frozen=True, eq=False)
class Keyframe:
    """A frame with its pose. It is stored if it lies far enough from the last one."""

    pyramid: ImagePyramid
    seconds: float
    pose: Array  # 4 x 4, from the optical frame to the odometry's world.
    log_scale_drift: float = 0.0  # Brings its ranges to the scale of the first keyframe's.
    external_pose: Array | None = None  # What a robot or a tracker gave for it, if anything.

    def distance(self, other: "Keyframe") -> float:
        return distance(self.pose, other.pose)

    def view_angle(self, other: "Keyframe") -> float:
        """Return the angle between the two optical axes, in radians."""
        return math.acos(np.clip(self.pose[:3, 2] @ other.pose[:3, 2], -1, 1))


@dataclass(frozen=True)
class Registration:
    """A frame's alignment with its reference keyframe."""

    reference: Keyframe
    alignment: Alignment

    @property
    def log_scale_drift(self) -> float:
        """The frame's, carried over from the reference keyframe by comparing their ranges."""
        return self.reference.log_scale_drift + self.alignment.log_range_ratio

    def pose(self, scale: float) -> Array:
        """Return the frame's 4 x 4 pose. `scale` turns its ranges into the world's lengths."""
        motion = np.eye(4)
        motion[:3, :3], motion[:3, 3] = self.alignment.rotation, self.alignment.translation * scale
        pose = self.reference.pose @ motion
        # Rounding would otherwise grow from keyframe to keyframe, until this is no rotation.
        pose[:3, :3] = cv2.Rodrigues(cv2.Rodrigues(pose[:3, :3])[0])[0]
        return pose


class Odometry:
    """Follows one camera, and owns the keyframes."""

    def __init__(self) -> None:
        self._keyframes: deque[Keyframe] = deque(maxlen=MAX_KEYFRAMES)
        self.failures = 0  # Frames in a row that were rejected.
        self._segment = 0
        self._last: Keyframe | None = None
        self._last_motion = np.eye(4)

    @property
    def newest_keyframe(self) -> Keyframe | None:
        return self._keyframes[-1] if self._keyframes else None

    def register(
        self, pyramid: ImagePyramid, seconds: float, initial_guess: Array | None = None
    ) -> Tracking:
        """Return the next frame's pose, which is None if it cannot be aligned.

        The world is the first frame's optical frame, or else that of `initial_guess` (4 x 4), and
        lengths have the scale of the first frame's depth. After tracking is lost, a new world
        begins under a new name: `odom_1`, then `odom_2`.
        """
        if self._last is None or not self._keyframes:
            pose = np.eye(4) if initial_guess is None else initial_guess.copy()
            self._last, self._last_motion = Keyframe(pyramid, seconds, pose), np.eye(4)
            self.start(self._last)
            return self._tracking(seconds, pose)
        last, scale = self._last, math.exp(self._last.log_scale_drift)
        guess = last.pose @ self._last_motion if initial_guess is None else initial_guess
        frame = Keyframe(pyramid, seconds, guess, last.log_scale_drift)
        reference = self.reference_keyframe(frame, scale)
        found = self.align(frame, reference, np.array([scale]), FORWARD_SEARCH)
        if isinstance(found, str):
            self.reject(frame)
            return self._tracking(seconds, None)
        drift = found.log_scale_drift
        self._last = frame = replace(frame, pose=found.pose(math.exp(drift)), log_scale_drift=drift)
        if not self.failures:
            self._last_motion = np.linalg.solve(last.pose, frame.pose)
        self.accept(frame)
        return self._tracking(seconds, frame.pose)

    def start(self, frame: Keyframe) -> None:
        """Begin again, with this frame as the only keyframe."""
        self._keyframes.clear()
        self._keyframes.append(frame)
        self._segment += 1

    def reference_keyframe(self, frame: Keyframe, scale: float) -> Keyframe:
        """Return the keyframe nearest to the best baseline, among those that face the same way."""
        baseline = max(BEST_BASELINE * frame.pyramid.median_range * scale, 1.5 * MIN_BASELINE)
        best, smallest_gap = self._keyframes[-1], math.inf
        for keyframe in reversed(self._keyframes):
            gap = frame.distance(keyframe) - baseline
            if frame.view_angle(keyframe) < MAX_VIEW_ANGLE and abs(gap) < smallest_gap:
                best, smallest_gap = keyframe, abs(gap)
            if gap > 0:
                break
        return best

    def align(
        self, frame: Keyframe, reference: Keyframe, scales: Array, forward: Array | None = None
    ) -> Registration | str:
        """Align a frame, whose pose is the initial guess, or return why that failed.

        The guess is tried at each of `scales`, which turn the frame's ranges into the world's
        lengths, and moved by each of `forward` median ranges along the optical axis.
        """
        rotation, translation = relative(frame.pose, reference.pose)
        candidates = translation / scales[:, None]
        if forward is not None and math.isfinite(reach := frame.pyramid.median_range):
            steps = np.outer(forward * reach, rotation[:, 2])
            candidates = (candidates[:, None] + steps).reshape(-1, 3)
        found = align(frame.pyramid, reference.pyramid, rotation, candidates)
        if found is None:
            return "the pictures have too little in common"
        if not _is_credible(found, rotation, frame.pyramid):
            return "the pictures do not align under the poses"
        return Registration(reference, found)

    def accept(self, frame: Keyframe) -> None:
        """Take a frame with its final pose, and store it if it has moved or turned enough."""
        self.failures, newest = 0, self._keyframes[-1]
        has_turned = frame.view_angle(newest) > MAX_VIEW_ANGLE / 3
        if frame.distance(newest) > KEYFRAME_SPACING or has_turned:
            self._keyframes.append(frame)

    def reject(self, frame: Keyframe) -> None:
        """Count a failure. A run of them, or one far from the newest keyframe, drops them all."""
        self.failures += 1
        if self.failures > MAX_FAILURES or frame.distance(self._keyframes[-1]) > 2 * MIN_BASELINE:
            self._keyframes.clear()

    def _tracking(self, seconds: float, pose: Array | None) -> Tracking:
        return Tracking(seconds, pose, f"odom_{self._segment}")


def _is_credible(found: Alignment, initial_rotation: Array, pyramid: ImagePyramid) -> bool:
    is_wide = np.linalg.norm(found.translation) > 2 * BEST_BASELINE * pyramid.median_range
    return (
        found.ncc > (MIN_NCC_WIDE_BASELINE if is_wide else MIN_NCC)
        and angle(found.rotation @ initial_rotation.T) < MAX_ROTATION_CORRECTION
        and abs(found.log_range_ratio) < MAX_LOG_RANGE_RATIO
    )
