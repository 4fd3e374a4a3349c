"""Follows the scale from past frames: each is aligned with a keyframe a few millimetres back."""

import math
from collections import deque
from dataclasses import replace

import numpy as np

from mde_core.geometry.pose import JUMP, angle, distance, relative
from mde_core.odometry.alignment import Alignment, align
from mde_core.odometry.odometry import WIDEST_TURN, Keyframe, partner
from mde_core.odometry.pyramid import Sight
from mde_core.odometry.scale_filter import Belief
from mde_core.utils.arrays import Array
from mde_core.utils.units import MM
from mde_core.view.frame import Scale

SCALES = np.geomspace(0.25, 4, 30)  # A factor outside these is a fault in the poses.
POSE_NOISE, BREATHING, BREATHING_SPEED, ALIGNMENT_NOISE = 0.3 * MM, 1.2 * MM, 1.1 * MM, 0.02
SPACING, SHORTEST, KEYFRAMES = 0.8 * MM, 2 * MM, 24
BASELINE = 0.4  # The best one, as a share of the typical range.
LEAST_LIKENESS, LEAST_LIKENESS_APART, LIKENESS_PER_LOG = 0.22, 0.27, 0.15
LARGEST_CORRECTION, LARGEST_LOG_RATIO = np.radians(6.0), 0.7
SIDEWAYS, SIDEWAYS_SHARE = 1 * MM, 0.2  # How far the two motions may differ across their direction.
# Wrong poses agree with the pictures now and then by chance, so most recent frames must agree.
MEMORY, LEAST_AGREEMENT = 0.8, 0.6
LONGEST_HOLD, AT_REST = 0.25, 0.5  # A slow tracker repeats its pose, and a stuck one for longer.
FADE_SECONDS, FADE_TRAVEL = 0.7, 10 * MM
PATIENCE = 2  # After more failures in a row, the keyframes are given up.
NO_POSE = "no pose lies near the frame's stamp"


class ScaleFilter:
    def __init__(self) -> None:
        self._keyframes: deque[Keyframe] = deque(maxlen=KEYFRAMES)
        self._belief = Belief()
        self._slip = np.zeros(3)
        self._failures, self._agreement = 0, 1.0
        self._seconds: float | None = None
        self._last: Keyframe | None = None

    def __call__(self, sight: Sight, seconds: float, pose: Array | None) -> Scale:
        elapsed = 0.0 if self._seconds is None else max(seconds - self._seconds, 0)
        self._seconds = seconds
        last = self._last
        if pose is None:
            self._belief.fade(elapsed / FADE_SECONDS, NO_POSE)
        elif last is None or not np.array_equal(pose, last.pose):
            # Breathing and delay change slowly, so the last frame's slip is a good start.
            self._last = frame = Keyframe(sight, seconds, pose, self._belief.gauge, self._slip)
            if self._keyframes and (problem := self._follow(frame)):
                self._give_way(frame, problem)
            if not self._keyframes:
                self._keyframes.append(replace(frame, gauge=self._belief.gauge))
        elif seconds - last.seconds > LONGEST_HOLD and sight.likeness(last.sight) < AT_REST:
            self._belief.fade(
                elapsed / FADE_SECONDS, "the pose stands still while the picture moves"
            )
        return self._belief.scale()

    def _follow(self, frame: Keyframe) -> str | None:
        """Returns what speaks against the frame's pose, if anything does."""
        belief, last = self._belief, self._keyframes[-1]
        if distance(frame.pose, last.pose) > JUMP:
            return f"the pose jumped by over {JUMP / MM:.0f} mm; is it in metres?"
        reach = frame.sight.typical_range * belief.factor()
        key = partner(frame, self._keyframes, max(BASELINE * reach, 1.5 * SHORTEST))
        (rotation, shift), to_world = relative(frame.pose, key.pose), key.pose[:3, :3]
        start = shift + (frame.slip - key.slip) @ to_world
        found = align(frame.sight, key.sight, rotation, start, self._likely(frame.distance(key)))
        if found is None:
            return "the pictures have too little in common"
        if not _is_credible(found, rotation, frame.sight):
            return "the pictures do not align under the poses"
        frame = replace(frame, gauge=key.gauge + found.log_ratio)
        if belief.trust:
            slip = key.slip + to_world @ (found.shift * belief.factor(frame.gauge) - shift)
            frame = replace(frame, slip=slip)
        # A camera at rest would only measure the same error again.
        is_new = frame.distance(last) > SPACING
        if not (is_new and frame.distance(key) > SHORTEST):
            belief.gauge = frame.gauge
        elif problem := self._measure(frame, key, found, shift, frame.distance(last) / reach):
            return problem
        self._failures, self._slip = 0, frame.slip
        if is_new or frame.turn(last) > WIDEST_TURN / 3:
            self._keyframes.append(frame)
        return None

    def _likely(self, baseline: float) -> Array:
        """The factors that are worth trying."""
        if self._failures or not self._belief.trust:
            return SCALES
        spread = math.hypot(self._belief.variance**0.5, 2 * POSE_NOISE / (baseline + POSE_NOISE))
        gaps = np.abs(np.log(SCALES / self._belief.factor()))
        return SCALES[gaps <= max(2 * spread, gaps.min())]

    def _measure(
        self, frame: Keyframe, key: Keyframe, found: Alignment, shift: Array, travel: float
    ) -> str | None:
        factor = float(shift @ found.shift / (found.shift @ found.shift + 1e-18))
        aside, baseline = np.linalg.norm(shift - factor * found.shift), frame.distance(key)
        breathing = min(BREATHING, BREATHING_SPEED * abs(frame.seconds - key.seconds))
        is_possible = self._belief.trust or _can_start(factor, found.likeness)
        if aside > SIDEWAYS + breathing + SIDEWAYS_SHARE * baseline or not is_possible:
            return "the poses contradict the pictures"
        # Breathing and the alignment's error are shared by all the frames along one baseline.
        sharers = max(baseline / frame.distance(self._keyframes[-1]), 1)
        shared = sharers * ((breathing / baseline) ** 2 + ALIGNMENT_NOISE**2)
        if not self._belief.trust and self._agreement < LEAST_AGREEMENT:
            self._belief.gauge = frame.gauge
        elif not self._belief.measure(
            frame.gauge, factor, (POSE_NOISE / baseline) ** 2 + shared, travel
        ):
            return "the poses contradict the scale so far"
        self._agreement += (1 - MEMORY) * (1 - self._agreement)
        return None

    def _give_way(self, frame: Keyframe, problem: str) -> None:
        """One failure costs little, and a run of them the scale."""
        step = frame.distance(self._keyframes[-1])
        self._failures, self._agreement = self._failures + 1, MEMORY * self._agreement
        doubt = (1 - self._agreement) / max(self._agreement, 0.1)
        self._belief.fade(doubt * float(np.clip(step, SPACING, JUMP)) / FADE_TRAVEL, problem)
        if self._failures > PATIENCE or step > 2 * SHORTEST:
            self._keyframes.clear()


def _can_start(factor: float, likeness: float) -> bool:
    """The stranger a first factor is, the better the pictures must agree."""
    is_in_range = SCALES[0] < factor < SCALES[-1]
    return is_in_range and likeness > LEAST_LIKENESS + LIKENESS_PER_LOG * abs(math.log(factor))


def _is_credible(found: Alignment, rotation: Array, sight: Sight) -> bool:
    is_wide = np.linalg.norm(found.shift) > 2 * BASELINE * sight.typical_range
    return (
        found.likeness > (LEAST_LIKENESS_APART if is_wide else LEAST_LIKENESS)
        and angle(found.rotation @ rotation.T) < LARGEST_CORRECTION
        and abs(found.log_ratio) < LARGEST_LOG_RATIO
    )
