"""Measures the scale: the length of a motion in the poses, over its length in the odometry."""

import math
from dataclasses import replace

import numpy as np

from mde_core.geometry.pose import JUMP, distance, relative
from mde_core.odometry.odometry import (
    KEYFRAME_SPACING,
    MIN_BASELINE,
    MIN_NCC,
    Keyframe,
    Odometry,
    Registration,
)
from mde_core.odometry.pyramid import ImagePyramid
from mde_core.odometry.scale_filter import ScaleFilter
from mde_core.utils.arrays import Array
from mde_core.utils.units import MM
from mde_core.view.frame import Scale

SCALES = np.geomspace(0.25, 4, 30)  # A factor outside these is a fault in the poses.
POSE_NOISE, BREATHING, BREATHING_SPEED, ALIGNMENT_NOISE = 0.3 * MM, 1.2 * MM, 1.1 * MM, 0.02
NCC_PER_LOG_FACTOR = 0.15
SIDEWAYS, SIDEWAYS_SHARE = 1 * MM, 0.2  # How far the two motions may differ across their direction.
# Wrong poses agree with the pictures now and then by chance, so most recent frames must agree.
AGREEMENT_DECAY, MIN_AGREEMENT = 0.8, 0.6
LONGEST_HOLD = 0.25  # Seconds for which a slow tracker may repeat its pose.
NCC_AT_REST = 0.5
FADE_SECONDS, FADE_TRAVEL = 0.7, 10 * MM
NO_POSE = "no pose lies near the frame's stamp"


class ScaleEstimator:
    """Gives the odometry the poses as initial guesses, and the scale filter what it finds."""

    def __init__(self) -> None:
        self._odometry, self._filter = Odometry(), ScaleFilter()
        # From where the poses put the camera to where the pictures do, in the world.
        self._position_residual = np.zeros(3)
        self._agreement = 1.0
        self._seconds: float | None = None
        self._last: Keyframe | None = None

    def update(self, pyramid: ImagePyramid, seconds: float, pose: Array | None) -> Scale:
        """Take the next frame and the camera's pose (4 x 4, metres), and return its scale."""
        elapsed = 0.0 if self._seconds is None else max(seconds - self._seconds, 0)
        self._seconds, last = seconds, self._last
        if pose is None:
            self._filter.fade(elapsed / FADE_SECONDS, NO_POSE)
        elif last is None or not np.array_equal(pose, _external(last)):
            self._track(pyramid, seconds, pose)
        elif seconds - last.seconds > LONGEST_HOLD and pyramid.ncc(last.pyramid) < NCC_AT_REST:
            problem = "the pose stands still while the picture moves"
            self._filter.fade(elapsed / FADE_SECONDS, problem)
        return self._filter.scale()

    def _track(self, pyramid: ImagePyramid, seconds: float, pose: Array) -> None:
        # Breathing and delay change slowly, so the last frame's residual is a good start.
        guess = _moved_to(pose, pose[:3, 3] + self._position_residual)
        self._last = frame = Keyframe(pyramid, seconds, guess, self._filter.log_scale_drift, pose)
        newest = self._odometry.newest_keyframe
        if newest and (problem := self._register(frame, newest)):
            self._reject(frame, newest, problem)
        if not self._odometry.newest_keyframe:
            self._odometry.start(replace(frame, log_scale_drift=self._filter.log_scale_drift))

    def _register(self, frame: Keyframe, newest: Keyframe) -> str | None:
        """Align a frame and measure its scale. Return what speaks against its pose, if anything."""
        odometry, scale = self._odometry, self._filter.factor()
        if distance(_external(frame), _external(newest)) > JUMP:
            return f"the pose jumped by over {JUMP / MM:.0f} mm; is it in metres?"
        reference = odometry.reference_keyframe(frame, scale)
        found = odometry.align(frame, reference, self._likely_scales(frame.distance(reference)))
        if isinstance(found, str):
            return found
        frame = replace(frame, log_scale_drift=found.log_scale_drift)
        if self._filter.confidence:
            # Keyframes chosen by the poses alone would favour the poses' noise.
            position = found.pose(self._filter.factor(frame.log_scale_drift))[:3, 3]
            frame = replace(frame, pose=_moved_to(frame.pose, position))
        step = frame.distance(newest)
        # A camera at rest would only measure the same error again.
        if step <= KEYFRAME_SPACING or frame.distance(reference) <= MIN_BASELINE:
            self._filter.log_scale_drift = frame.log_scale_drift
        elif problem := self._measure(frame, found, step):
            return problem
        self._position_residual = frame.pose[:3, 3] - _external(frame)[:3, 3]
        odometry.accept(frame)
        return None

    def _likely_scales(self, baseline: float) -> Array:
        """Return the factors that are worth trying."""
        if self._odometry.failures or not self._filter.confidence:
            return SCALES
        spread = math.hypot(self._filter.variance**0.5, 2 * POSE_NOISE / (baseline + POSE_NOISE))
        gaps = np.abs(np.log(SCALES / self._filter.factor()))
        return SCALES[gaps <= max(2 * spread, gaps.min())]

    def _measure(self, frame: Keyframe, found: Registration, step: float) -> str | None:
        """Update the filter, or return why not. `step` is the metres from the newest keyframe."""
        reference, visual = found.reference, found.alignment.translation
        _, metric = relative(_external(frame), _external(reference))
        factor = float(metric @ visual / (visual @ visual + 1e-18))
        sideways, baseline = np.linalg.norm(metric - factor * visual), frame.distance(reference)
        breathing = min(BREATHING, BREATHING_SPEED * abs(frame.seconds - reference.seconds))
        is_possible = self._filter.confidence or _can_start(factor, found.alignment.ncc)
        if sideways > SIDEWAYS + breathing + SIDEWAYS_SHARE * baseline or not is_possible:
            return "the poses contradict the pictures"
        # Breathing and the alignment's error are shared by all the frames along one baseline.
        shared = max(baseline / step, 1) * ((breathing / baseline) ** 2 + ALIGNMENT_NOISE**2)
        noise = (POSE_NOISE / baseline) ** 2 + shared
        travel = step / (frame.pyramid.median_range * self._filter.factor())
        if not self._filter.confidence and self._agreement < MIN_AGREEMENT:
            self._filter.log_scale_drift = frame.log_scale_drift
        elif not self._filter.update(frame.log_scale_drift, factor, noise, travel):
            return "the poses contradict the scale so far"
        self._agreement += (1 - AGREEMENT_DECAY) * (1 - self._agreement)
        return None

    def _reject(self, frame: Keyframe, newest: Keyframe, problem: str) -> None:
        """Fade the scale: a little for one failure, and wholly for a run of them."""
        self._agreement *= AGREEMENT_DECAY
        odds_against = (1 - self._agreement) / max(self._agreement, 0.1)
        step = float(np.clip(frame.distance(newest), KEYFRAME_SPACING, JUMP))
        self._filter.fade(odds_against * step / FADE_TRAVEL, problem)
        self._odometry.reject(frame)


def _external(frame: Keyframe) -> Array:
    assert frame.external_pose is not None
    return frame.external_pose


def _moved_to(pose: Array, position: Array) -> Array:
    moved = pose.copy()
    moved[:3, 3] = position
    return moved


def _can_start(factor: float, ncc: float) -> bool:
    """The further a first factor is from 1, the better the pictures must agree."""
    is_in_range = SCALES[0] < factor < SCALES[-1]
    return is_in_range and ncc > MIN_NCC + NCC_PER_LOG_FACTOR * abs(math.log(factor))
