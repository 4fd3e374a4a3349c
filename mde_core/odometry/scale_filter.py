"""An extended Kalman filter for the factor between the model's lengths and the tracker's.

The odometry measures the camera's way against the wall, and the tracker measures it in the room.
They differ by the factor, but also by breathing, by the video's delay, and by what the errors in
the model's shape do to the odometry. The filter estimates all of these, so that only the factor's
share ends up in the factor. Ways are in median ranges, since the errors grow with those.
"""

import math

import cv2
import numpy as np

from mde_core.odometry.odometry import Step
from mde_core.utils.arrays import Array
from mde_core.utils.units import MM

# The state. The first five are logarithms of scale.
FACTOR = 0  # The keyframe's.
PATIENT, LOCAL = 1, 2  # The factor that the model needs throughout, and what it needs here besides.
DRIFT = 3  # The odometry's, for each median range forward. Backing out undoes it.
LENGTH = 4  # The error in the length of the odometry's motion.
DELAY = 5
POSITION, BREATH, BREATH_RATE = slice(6, 9), slice(9, 12), slice(12, 15)  # In the tracker's world.
STATES, EYE = 15, np.eye(3)

# Standard deviations, and the way or the seconds over which each error changes.
PATIENT_SIGMA, PATIENT_WAY = 0.4, 200.0
LOCAL_SIGMA, LOCAL_WAY = 0.22, 3.5
DRIFT_SIGMA, DRIFT_WAY = 0.03, 100.0
LENGTH_SIGMA, LENGTH_WAY = 0.04, 2.0
BREATH_SIGMA, BREATH_SECONDS, BREATH_PERIOD = 1.0 * MM, 6.0, 4.2
DELAY_SIGMA, LENGTH_PER_DRIFT = 0.03, 1.0
FLICKER = 0.04  # Of the model's scale, from frame to frame.
# What carrying the factor adds to it: over one median range, and for the two shapes' disagreement.
CARRY_SIGMA, CARRY_PER_GAP = 0.03, 0.3
SLIP, WIDE_SLIP = 0.025, 0.09  # Shares of the motion: the least, and that for each median range.
GOOD_NCC = 0.55  # A weaker alignment slips more.
JITTER = 0.005  # Of the odometry's position, in median ranges.
WAY_AT_REST, WAY_WHILE_LOST = 0.1, 10.0  # For each second.
LINEAR = 0.1  # After a larger change of the log factor, the update is linearised again.
TRACKER_NOISE, LEAST_NOISE, NOISE_MEMORY = 0.22 * MM, 0.1 * MM, 30  # The last is in frames.
GATE = 25.0  # Of the squared Mahalanobis distance. A cough or a glitch lies beyond it.
SHARED = 0.04  # What no measurement removes, since all of them rest on the model's shape.


class ScaleFilter:
    """Takes each step of the odometry with `predict`, and then its pose with `correct`."""

    def __init__(self) -> None:
        self._state = np.zeros(STATES)
        sigmas = [0, PATIENT_SIGMA, LOCAL_SIGMA, DRIFT_SIGMA, LENGTH_SIGMA, DELAY_SIGMA, 0, 0, 0]
        self._covariance = np.diag(np.square([*sigmas, *[BREATH_SIGMA] * 6]))
        self._last: Step | None = None
        self._to_tracker = EYE  # Turns the odometry's world into the tracker's.
        self._has_position = False
        self._noise, self._innovation = TRACKER_NOISE**2, np.zeros(3)

    def estimate(self, step: Step) -> tuple[float, float]:
        """Return the log factor of the frame that was last predicted, and its deviation."""
        row = _factor_row(step)
        variance = row @ self._covariance @ row + _carry_variance(step) + SHARED**2
        return float(row @ self._state) + step.alignment.log_range_ratio, math.sqrt(variance)

    def expect(self, seconds: float) -> tuple[float, float]:
        """As `estimate`, for a frame at this time that could not be aligned."""
        lost = max(seconds - self._last.frame.seconds, 0) if self._last else math.inf
        kept = math.exp(-lost * WAY_WHILE_LOST / LOCAL_WAY)
        row = _row(PATIENT) + kept * _row(LOCAL)
        variance = row @ self._covariance @ row + (1 - kept**2) * LOCAL_SIGMA**2
        # A factor that its own error could explain is no better than the model's 1.
        log = float(row @ self._state)
        applied = log**3 / (log**2 + variance)
        return applied, math.sqrt(variance + (log - applied) ** 2 + FLICKER**2 + SHARED**2)

    def predict(self, step: Step) -> None:
        """Move on to a step's frame, and weigh in the scale that the model gave it."""
        last = self._last
        if last is None or step.is_first:
            self._begin(step, max(step.previous.seconds - last.frame.seconds, 0) if last else 0.0)
        elif step.keyframe is not last.keyframe:
            self._change_keyframe(last)
        self._age(step.travel + WAY_AT_REST * step.seconds, step.seconds)
        self._last = step
        row = (_factor_row(step) - _row(PATIENT, LOCAL))[None]
        innovation = -step.alignment.log_range_ratio - row @ self._state
        self._update(row, innovation, FLICKER**2 * np.eye(1))

    def lose_position(self) -> None:
        """Take the next pose as it comes, since the poses have jumped."""
        self._has_position = False

    def correct(self, step: Step, pose: Array) -> None:
        """Take the camera's 4 x 4 pose at the frame of the step that was last predicted."""
        self._to_tracker = pose[:3, :3] @ step.frame.pose[:3, :3].T
        self._observe(step, pose, self._offset(step))

    def _offset(self, step: Step) -> Array:
        """Return the way from the keyframe, along the tracker's axes and in the model's lengths."""
        motion = step.alignment.motion
        return np.asarray(-self._to_tracker @ step.frame.pose[:3, :3] @ motion[:3, 3])

    def _observe(self, step: Step, pose: Array, offset: Array) -> None:
        """Weigh in the pose of a camera that the odometry puts at `offset` from the keyframe."""
        velocity = pose[:3, :3] @ _velocity(step)
        visual = (JITTER * step.keyframe.pyramid.median_range) ** 2 + _slip(step, offset)
        noise = (self._noise + math.exp(2 * self._state[FACTOR]) * visual) * EYE
        rows, expected = _position(self._state, offset, velocity)
        innovation = pose[:3, 3] - expected
        if not self._has_position:
            self._state[POSITION] += innovation
            self._covariance[POSITION, POSITION] += EYE
            self._has_position = True
            self._update(rows, np.zeros(3), noise)
            return
        self._learn_noise(innovation)
        weights = _inverse(rows @ self._covariance @ rows.T + noise) @ innovation
        change = float(self._covariance[FACTOR] @ rows.T @ weights)
        if abs(change) > LINEAR:
            point = self._state + _row(FACTOR) * math.log1p(min(max(change, -0.7), 3))
            rows, expected = _position(point, offset, velocity)
            innovation = pose[:3, 3] - expected - rows @ (self._state - point)
            weights = _inverse(rows @ self._covariance @ rows.T + noise) @ innovation
        if innovation @ weights > GATE:
            self._covariance[POSITION, POSITION] += np.outer(innovation, innovation)
        self._update(rows, innovation, noise)

    def _learn_noise(self, innovation: Array) -> None:
        """Only noise changes the innovation from one frame to the next."""
        change, self._innovation = innovation - self._innovation, innovation
        sample = min(float(change @ change) / 6, 9 * self._noise)
        self._noise = max(self._noise + (sample - self._noise) / NOISE_MEMORY, LEAST_NOISE**2)

    def _begin(self, step: Step, lost_seconds: float) -> None:
        """Start a chain from what is known of the patient."""
        self._age(WAY_WHILE_LOST * min(lost_seconds, 2), lost_seconds)
        transition = np.eye(STATES)
        transition[FACTOR] = _row(PATIENT, LOCAL)
        self._state = transition @ self._state
        self._transform(transition, slice(FACTOR, FACTOR + 1), FLICKER**2)
        self._has_position = False
        if step.is_first and step.keyframe.guess is not None:
            self._to_tracker = step.keyframe.guess[:3, :3] @ step.keyframe.pose[:3, :3].T
            self._observe(step, step.keyframe.guess, np.zeros(3))

    def _change_keyframe(self, last: Step) -> None:
        way = self._offset(last) * math.exp(_length_row() @ self._state)
        self._state[POSITION] += way
        transition = np.eye(STATES)
        transition[POSITION] += np.outer(way, _length_row())
        transition[FACTOR] = row = _factor_row(last)
        self._state[FACTOR] = row @ self._state + last.alignment.log_range_ratio
        self._transform(transition, POSITION, _slip(last, way))
        self._covariance[FACTOR, FACTOR] += _carry_variance(last)

    def _age(self, way: float, seconds: float) -> None:
        """Let the errors change over a way and a time. Breathing is a damped oscillator."""
        kept, variances = np.ones(STATES), np.zeros(STATES)
        for index, sigma, share in (
            (PATIENT, PATIENT_SIGMA, way / PATIENT_WAY),
            (LOCAL, LOCAL_SIGMA, way / LOCAL_WAY),
            (DRIFT, DRIFT_SIGMA, way / DRIFT_WAY),
            (LENGTH, LENGTH_SIGMA, way / LENGTH_WAY),
            (BREATH_RATE, BREATH_SIGMA * 2 / 3, seconds / BREATH_SECONDS),
            (BREATH, 0, seconds / BREATH_SECONDS),
        ):
            kept[index], variances[index] = math.exp(-share), -(sigma**2) * math.expm1(-2 * share)
        turn, phase = np.eye(STATES), 2 * math.pi * seconds / BREATH_PERIOD
        turn[BREATH, BREATH] = turn[BREATH_RATE, BREATH_RATE] = math.cos(phase) * EYE
        turn[BREATH, BREATH_RATE] = math.sin(phase) * EYE
        turn[BREATH_RATE, BREATH] = -turn[BREATH, BREATH_RATE]
        transition = turn * kept
        self._state = transition @ self._state
        self._covariance = transition @ self._covariance @ transition.T + np.diag(variances)
        # Breaths keep their direction and about their depth, so they may change most along it.
        swing = np.stack([self._state[BREATH], self._state[BREATH_RATE]])
        share = -math.expm1(-2 * seconds / BREATH_SECONDS)
        self._covariance[BREATH_RATE, BREATH_RATE] += share * swing.T @ swing

    def _transform(self, transition: Array, noisy: slice, variance: float) -> None:
        self._covariance = transition @ self._covariance @ transition.T
        self._covariance[noisy, noisy] += variance * np.eye(noisy.stop - noisy.start)

    def _update(self, rows: Array, innovation: Array, noise: Array) -> None:
        cross = rows @ self._covariance
        gain = cross.T @ _inverse(cross @ rows.T + noise)
        self._state += gain @ innovation
        covariance = self._covariance - gain @ cross
        self._covariance = (covariance + covariance.T) / 2


def _inverse(matrix: Array) -> Array:
    return cv2.invert(matrix)[1]  # NumPy's takes several times as long.


def _row(*indices: int) -> Array:
    row = np.zeros(STATES)
    row[list(indices)] = 1
    return row


def _length_row() -> Array:
    """The log factor of the odometry's motion is this row times the state."""
    # Far walls that are judged too near make the motion too short, and the scale drift down.
    return _row(FACTOR, LENGTH) + LENGTH_PER_DRIFT * _row(DRIFT)


def _baseline(step: Step) -> float:
    return math.hypot(*step.alignment.motion[:3, 3]) / step.keyframe.pyramid.median_range


def _slip(step: Step, way: Array) -> float:
    """Return the variance of the way from the keyframe. Over a wide baseline, little overlaps."""
    weakness = max(GOOD_NCC / step.alignment.ncc, 1) ** 2
    return (weakness * max(SLIP, WIDE_SLIP * _baseline(step))) ** 2 * float(way @ way)


def _carry_variance(step: Step) -> float:
    return CARRY_SIGMA**2 * _baseline(step) + (CARRY_PER_GAP * step.alignment.shape_gap) ** 2


def _factor_row(step: Step) -> Array:
    """The frame's log factor is this row times the state, plus the ratio of the ranges."""
    row = _row(FACTOR)
    row[DRIFT] = -step.alignment.motion[2, 3] / step.keyframe.pyramid.median_range
    return row


def _velocity(step: Step) -> Array:
    """Return the camera's velocity in its own frame, in the keyframe's lengths a second."""
    frame, previous = step.frame, step.previous
    way = frame.pose[:3, :3].T @ (frame.pose[:3, 3] - previous.pose[:3, 3])
    seconds = max(step.seconds, 1 / 60)
    return np.asarray(way * math.exp(-step.keyframe.log_scale_drift) / seconds)


def _position(state: Array, offset: Array, velocity: Array) -> tuple[Array, Array]:
    """Return the 3 x STATES Jacobian of the tracker's position, and that position."""
    factor = math.exp(_length_row() @ state)
    way = factor * (offset + state[DELAY] * velocity)
    rows = np.outer(factor * offset, _length_row())
    rows[:, DELAY] = factor * velocity
    rows[:, POSITION] = rows[:, BREATH] = EYE
    return rows, state[POSITION] + way + state[BREATH]
