"""Visual odometry: each frame is aligned with a keyframe, which is kept for a few millimetres.

The pictures alone decide the motion. Poses from elsewhere only suggest where to search when that
fails, so neither their noise nor their faults get into it.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from mde_core.geometry.pose import Tracking, angle
from mde_core.odometry.alignment import Alignment, align, search
from mde_core.odometry.pyramid import ImagePyramid
from mde_core.utils.arrays import Array

# A keyframe is replaced past any of these: median ranges, radians, and shares of its first frame's.
MAX_BASELINE, MAX_TURN, MIN_OVERLAP, MIN_NCC_SHARE = 0.25, 0.3, 0.45, 0.6
# Unrelated views of an airway reach an NCC of 0.25. Less will do if something else agrees too.
MIN_NCC, MIN_BACKED_NCC = 0.33, 0.2
MAX_SHAPE_GAP, CLOSE_SHAPE_GAP, MAX_LOG_RANGE_RATIO = 0.2, 0.06, 0.7
GUIDED_TURN = np.radians(4.0)  # How near to the guess's rotation a weak alignment must stay.
NCC_DROP, USUAL_NCC = 0.7, 0.8  # An NCC under this share of the last one's starts a search.
GRACE = 0.12  # Seconds for which a keyframe outlasts frames that cannot be aligned.
FORWARD_SEARCH = np.linspace(-0.3, 0.3, 7)  # In median ranges.
GUESS_SCALES = np.geomspace(0.25, 4, 21)


@dataclass(frozen=True, eq=False)
class Node:
    """A frame in a chain of alignments."""

    pyramid: ImagePyramid
    seconds: float
    guess: Array | None  # Its 4 x 4 pose by a robot or a tracker, in their world.
    pose: Array  # 4 x 4, from the optical frame to the odometry's world.
    log_scale_drift: float = 0.0  # Brings its ranges to the scale of the chain's first frame.


@dataclass(frozen=True, eq=False)
class Step:
    """A frame that was aligned, with the last one before it that was, and their keyframe."""

    frame: Node
    previous: Node
    keyframe: Node
    alignment: Alignment
    first_ncc: float  # Of the first frame that was aligned with this keyframe.
    is_first: bool  # Then `previous` is the keyframe, and begins a new chain.

    @property
    def seconds(self) -> float:
        """The time since `previous`. After a stamp that lay far in the future, none has passed."""
        return max(self.frame.seconds - self.previous.seconds, 0)

    @cached_property
    def travel(self) -> float:
        """How much the view has changed since `previous`, in median ranges."""
        motion = np.linalg.solve(self.previous.pose, self.frame.pose)
        reach = self.keyframe.pyramid.median_range * math.exp(self.keyframe.log_scale_drift)
        return math.hypot(*motion[:3, 3] / reach, *motion[:2, 2] / 2)


class Odometry:
    """Follows one camera. `step` tells how the newest frame was aligned, if it was."""

    def __init__(self) -> None:
        self._world, self._is_named = 1, False
        self.restart()

    def restart(self) -> None:
        """Forget the frames seen so far. The next one begins a world with a new name."""
        self._world, self._is_named = self._world + self._is_named, False
        self.step: Step | None = None
        self._last_step: Step | None = None
        self._origin: Node | None = None  # Of a chain that has no step yet.

    def register(
        self, pyramid: ImagePyramid, seconds: float, initial_guess: Array | None = None
    ) -> Tracking:
        """Return the next frame's pose, which is None if it cannot be aligned.

        The world is the first frame's optical frame, or else that of `initial_guess` (4 x 4), and
        lengths have the scale of the first frame's depth. After tracking is lost, a new world
        begins under a new name: `odom_1`, then `odom_2`.
        """
        pose = np.eye(4) if initial_guess is None else initial_guess.copy()
        frame, last = Node(pyramid, seconds, initial_guess, pose), self._last_step
        self.step = self._follow(frame, last) if last else None
        if self._origin and not self.step:
            self.step = self._link(frame, self._origin, self._origin, None)
            self._world += bool(self.step and self._is_named)
        if self.step:
            self._last_step, self._origin, self._is_named = self.step, None, True
            return Tracking(seconds, self.step.frame.pose, f"odom_{self._world}")
        is_start, self._origin = not (last or self._origin), frame
        if last and abs(seconds - last.frame.seconds) > GRACE:
            self._last_step = None
        if is_start:
            return Tracking(seconds, pose, f"odom_{self._world}")
        self._is_named = True
        return Tracking(seconds, None, f"odom_{self._world}")

    def _follow(self, frame: Node, last: Step) -> Step | None:
        step = None if _needs_keyframe(last) else self._link(frame, last.frame, last.keyframe, last)
        return step or self._link(frame, last.frame, last.frame, last)

    def _link(self, frame: Node, previous: Node, keyframe: Node, last: Step | None) -> Step | None:
        """Align a frame with a keyframe: from constant velocity, and by a search if need be."""
        pyramids = frame.pyramid, keyframe.pyramid
        if not (frame.pyramid.is_usable and keyframe.pyramid.is_usable):
            return None
        reach = keyframe.pyramid.median_range
        still = _motion(keyframe, previous.pose)
        found = align(*pyramids, _motion(keyframe, _extrapolated(last, frame)) if last else still)
        guided = None
        if frame.guess is not None and keyframe.guess is not None:
            guided = np.linalg.solve(frame.guess, keyframe.guess)
        expected = last.alignment.ncc if last else USUAL_NCC
        tries = [found]
        if not found or found.ncc < NCC_DROP * expected:
            groups = [[_shifted(still, still[:3, 3] + (0, 0, z * reach)) for z in FORWARD_SEARCH]]
            if guided is not None:
                groups.append([_shifted(guided, guided[:3, 3] / scale) for scale in GUESS_SCALES])
            starts = (search(*pyramids, group) for group in groups)
            tries += [align(*pyramids, start) for start in starts if start is not None]
        credible = [each for each in tries if each and _is_credible(each, bool(last), guided)]
        if not credible:
            return None
        best = max(credible, key=lambda each: each.ncc)
        first_ncc = last.first_ncc if last and last.keyframe is keyframe else best.ncc
        return Step(_placed(frame, keyframe, best), previous, keyframe, best, first_ncc, not last)


def _needs_keyframe(step: Step) -> bool:
    found = step.alignment
    return bool(
        np.linalg.norm(found.motion[:3, 3]) > MAX_BASELINE * step.keyframe.pyramid.median_range
        or angle(found.motion[:3, :3]) > MAX_TURN
        or found.overlap < MIN_OVERLAP
        or found.ncc < MIN_NCC_SHARE * step.first_ncc
    )


def _is_credible(found: Alignment, is_in_chain: bool, guided: Array | None) -> bool:
    is_backed = (is_in_chain and found.shape_gap < CLOSE_SHAPE_GAP) or (
        guided is not None and angle(found.motion[:3, :3] @ guided[:3, :3].T) < GUIDED_TURN
    )
    return (
        found.ncc > (MIN_BACKED_NCC if is_backed else MIN_NCC)
        and found.shape_gap < MAX_SHAPE_GAP * max(found.ncc / MIN_NCC, 1)
        and abs(found.log_range_ratio) < MAX_LOG_RANGE_RATIO
    )


def _extrapolated(last: Step, frame: Node) -> Array:
    """Return the pose that the last step's velocity leads to. Live, frames are skipped."""
    ahead = frame.seconds - last.frame.seconds
    steps = min(ahead / last.seconds, 3) if min(ahead, last.seconds) > 0 else 1
    motion = np.linalg.solve(last.previous.pose, last.frame.pose)
    motion[:3, :3] = cv2.Rodrigues(steps * cv2.Rodrigues(motion[:3, :3])[0])[0]
    motion[:3, 3] *= steps
    return np.asarray(last.frame.pose @ motion)


def _motion(keyframe: Node, pose: Array) -> Array:
    """Return the motion from a keyframe to a pose in the odometry's world."""
    motion = np.linalg.solve(pose, keyframe.pose)
    return _shifted(motion, motion[:3, 3] * math.exp(-keyframe.log_scale_drift))


def _placed(frame: Node, keyframe: Node, found: Alignment) -> Node:
    motion = _shifted(found.motion, found.motion[:3, 3] * math.exp(keyframe.log_scale_drift))
    pose = keyframe.pose @ np.linalg.inv(motion)
    # Rounding would otherwise grow from keyframe to keyframe, until this is no rotation.
    pose[:3, :3], pose[3] = cv2.Rodrigues(cv2.Rodrigues(pose[:3, :3])[0])[0], (0, 0, 0, 1)
    drift = keyframe.log_scale_drift + found.log_range_ratio
    return Node(frame.pyramid, frame.seconds, frame.guess, pose, drift)


def _shifted(motion: Array, translation: Array) -> Array:
    shifted = motion.copy()
    shifted[:3, 3] = translation
    return shifted
