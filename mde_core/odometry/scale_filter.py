"""An extended Kalman filter for the factor between the model's lengths and the tracker's.

The odometry measures the camera's way against the wall, and the tracker measures it in the room.
They differ by the factor, but also by breathing, by the video's delay, and by what the errors in
the model's shape do to the odometry. The filter estimates all of these, so that only the factor's
share ends up in the factor. Ways are in median ranges, since the errors grow with those.
"""

import math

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
STATES = 15

# Standard deviations, and the way or the seconds over which each error changes.
PATIENT_SIGMA, PATIENT_WAY = 0.35, 200.0
LOCAL_SIGMA, LOCAL_WAY = 0.22, 3.5
DRIFT_SIGMA, DRIFT_WAY = 0.03, 100.0
LENGTH_SIGMA, LENGTH_WAY = 0.04, 2.0
BREATH_SIGMA, BREATH_SECONDS, BREATH_PERIOD = 1.0 * MM, 6.0, 4.0
DELAY_SIGMA, LENGTH_PER_DRIFT = 0.03, 1.0
FLICKER = 0.04  # Of the model's scale, from frame to frame.
CARRY_SIGMA = 0.05  # What carrying the factor over one median range adds to it.
SLIP = 0.025  # Of the odometry's position, as a share of the motion.
JITTER = 0.01  # Of the odometry's position, in median ranges.
WAY_AT_REST = 0.1  # For each second.
TRACKER_NOISE, LEAST_NOISE, NOISE_MEMORY = 0.25 * MM, 0.1 * MM, 30  # The last is in frames.
GATE = 25.0  # Of the squared Mahalanobis distance. A cough or a glitch lies beyond it.
SHARED = 0.04  # What no measurement removes, since all of them rest on the model's shape.


class ScaleFilter:
    """Takes each step of the odometry with `predict`, and then its pose with `correct`."""

    def __init__(self) -> None:
        self._state = np.zeros(STATES)
        sigmas = [0, PATIENT_SIGMA, LOCAL_SIGMA, DRIFT_SIGMA, LENGTH_SIGMA, DELAY_SIGMA, 0, 0, 0]
        self._covariance = np.diag(np.square([*sigmas, *[BREATH_SIGMA] * 6]))
        self._last: Step | None = None
        self._offset: Array | None = None  # From the keyframe to the last frame, in model lengths.
        self._has_position = False
        self._noise, self._innovation = TRACKER_NOISE**2, np.zeros(3)

    def estimate(self, step: Step | None) -> tuple[float, float]:
        """Return the log factor of the newest frame, aligned or not, and its standard deviation."""
        if step:
            row, known = _factor_row(step), step.alignment.log_range_ratio
            variance = CARRY_SIGMA**2 * _baseline(step)
        else:
            row, known, variance = _row(PATIENT, LOCAL), 0.0, LOCAL_SIGMA**2 / 2
        variance += row @ self._covariance @ row + SHARED**2
        return float(row @ self._state) + known, math.sqrt(variance)

    def predict(self, step: Step) -> None:
        """Move on to a step's frame, and weigh in the scale that the model gave it."""
        last = self._last
        if last is None or step.is_first:
            self._begin(step, step.previous.seconds - last.frame.seconds if last else 0.0)
        elif step.keyframe is not last.keyframe:
            self._change_keyframe(last)
        seconds = step.frame.seconds - step.previous.seconds
        self._age(step.travel + WAY_AT_REST * seconds, seconds)
        self._last, self._offset = step, None
        row = (_factor_row(step) - _row(PATIENT, LOCAL))[None]
        innovation = -step.alignment.log_range_ratio - row @ self._state
        self._update(row, innovation, FLICKER**2 * np.eye(1))

    def lose_position(self) -> None:
        """Take the next pose as it comes, since the poses have jumped."""
        self._has_position = False

    def _place(self, pose: Array) -> None:
        """Take the camera's 4 x 4 pose at the keyframe that a new chain begins with."""
        self._state[POSITION] = pose[:3, 3] - self._state[BREATH]
        transition = np.eye(STATES)
        transition[POSITION] = -transition[BREATH]
        self._transform(transition, POSITION, self._noise)
        self._has_position = True

    def correct(self, step: Step, pose: Array) -> None:
        """Take the camera's 4 x 4 pose at the frame of the step that was last predicted."""
        self._offset = offset = -pose[:3, :3] @ step.alignment.motion[:3, 3]
        velocity = pose[:3, :3] @ _velocity(step)
        factor = math.exp(self._state[FACTOR])
        visual = (JITTER * step.keyframe.pyramid.median_range) ** 2 + SLIP**2 * offset @ offset
        noise = (self._noise + factor**2 * visual) * np.eye(3)
        rows, expected = _position(self._state, offset, velocity)
        innovation = pose[:3, 3] - expected
        spread = rows @ self._covariance @ rows.T + noise
        if not self._has_position:
            self._state[POSITION] += innovation
            self._covariance[POSITION, POSITION] += np.eye(3)
            self._has_position, innovation = True, np.zeros(3)
        else:
            self._learn_noise(innovation)
            weights = np.linalg.solve(spread, innovation)
            # The model may be wrong by far more than the linearised position allows for.
            along = rows[:, FACTOR] @ weights * self._covariance[FACTOR, FACTOR]
            if abs(along) > 0.1:
                point = self._state + _row(FACTOR) * math.log1p(min(max(along, -0.7), 3))
                rows, expected = _position(point, offset, velocity)
                innovation = pose[:3, 3] - expected - rows @ (self._state - point)
                weights = np.linalg.solve(rows @ self._covariance @ rows.T + noise, innovation)
            if innovation @ weights > GATE:
                self._covariance[POSITION, POSITION] += np.outer(innovation, innovation)
        self._update(rows, innovation, noise)

    def _learn_noise(self, innovation: Array) -> None:
        """Only noise changes the innovation from one frame to the next."""
        change, self._innovation = innovation - self._innovation, innovation
        sample = min(change @ change / 6, 9 * self._noise)
        self._noise = max(self._noise + (sample - self._noise) / NOISE_MEMORY, LEAST_NOISE**2)

    def _begin(self, step: Step, lost_seconds: float) -> None:
        """Start a chain from what is known of the patient."""
        self._age(LOCAL_WAY * min(lost_seconds, 2), lost_seconds)
        transition = np.eye(STATES)
        transition[FACTOR] = _row(PATIENT, LOCAL)
        self._state = transition @ self._state
        self._transform(transition, slice(FACTOR, FACTOR + 1), FLICKER**2)
        self._has_position = False
        if step.is_first and step.keyframe.guess is not None:
            self._place(step.keyframe.guess)

    def _change_keyframe(self, last: Step) -> None:
        transition, slip = np.eye(STATES), 0.0
        if self._offset is None:
            self._has_position = False
        else:
            way = self._offset * math.exp(_length_row() @ self._state)
            self._state[POSITION] += way
            transition[POSITION] += np.outer(way, _length_row())
            slip = SLIP**2 * way @ way
        transition[FACTOR] = row = _factor_row(last)
        self._state[FACTOR] = row @ self._state + last.alignment.log_range_ratio
        self._transform(transition, POSITION, slip)
        self._covariance[FACTOR, FACTOR] += CARRY_SIGMA**2 * max(_baseline(last), 0.1)

    def _age(self, way: float, seconds: float) -> None:
        """Let the errors change over a way and a time. Breathing is a damped oscillator."""
        kept, variances = np.ones(STATES), np.zeros(STATES)
        for index, sigma, share in (
            (PATIENT, PATIENT_SIGMA, way / PATIENT_WAY),
            (LOCAL, LOCAL_SIGMA, way / LOCAL_WAY),
            (DRIFT, DRIFT_SIGMA, way / DRIFT_WAY),
            (LENGTH, LENGTH_SIGMA, way / LENGTH_WAY),
            (BREATH_RATE, 2**0.5 * BREATH_SIGMA, seconds / BREATH_SECONDS),
            (BREATH, 0, seconds / BREATH_SECONDS),
        ):
            kept[index], variances[index] = math.exp(-share), -(sigma**2) * math.expm1(-2 * share)
        turn, phase = np.eye(STATES), 2 * math.pi * seconds / BREATH_PERIOD
        turn[BREATH, BREATH] = turn[BREATH_RATE, BREATH_RATE] = math.cos(phase) * np.eye(3)
        turn[BREATH, BREATH_RATE] = math.sin(phase) * np.eye(3)
        turn[BREATH_RATE, BREATH] = -turn[BREATH, BREATH_RATE]
        transition = turn * kept
        self._state = transition @ self._state
        self._covariance = transition @ self._covariance @ transition.T + np.diag(variances)

    def _transform(self, transition: Array, noisy: slice, variance: float) -> None:
        self._covariance = transition @ self._covariance @ transition.T
        self._covariance[noisy, noisy] += variance * np.eye(noisy.stop - noisy.start)

    def _update(self, rows: Array, innovation: Array, noise: Array) -> None:
        cross = rows @ self._covariance
        gain = np.linalg.solve(cross @ rows.T + noise, cross).T
        self._state += gain @ innovation
        covariance = self._covariance - gain @ cross
        self._covariance = (covariance + covariance.T) / 2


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


def _factor_row(step: Step) -> Array:
    """The frame's log factor is this row times the state, plus the ratio of the ranges."""
    row = _row(FACTOR)
    row[DRIFT] = -step.alignment.motion[2, 3] / step.keyframe.pyramid.median_range
    return row


def _velocity(step: Step) -> Array:
    """Return the camera's velocity in its own frame, in the keyframe's lengths a second."""
    frame, previous = step.frame, step.previous
    way = frame.pose[:3, :3].T @ (frame.pose[:3, 3] - previous.pose[:3, 3])
    seconds = max(frame.seconds - previous.seconds, 1 / 60)
    return np.asarray(way * math.exp(-step.keyframe.log_scale_drift) / seconds)


def _position(state: Array, offset: Array, velocity: Array) -> tuple[Array, Array]:
    """Return the 3 x STATES Jacobian of the tracker's position, and that position."""
    factor = math.exp(_length_row() @ state)
    way = factor * (offset + state[DELAY] * velocity)
    rows = np.outer(factor * offset, _length_row())
    rows[:, DELAY] = factor * velocity
    rows[:, POSITION] = rows[:, BREATH] = np.eye(3)
    return rows, state[POSITION] + way + state[BREATH]
