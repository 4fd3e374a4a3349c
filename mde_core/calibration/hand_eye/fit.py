"""Fits AX = XB with the video's delay and scale, and estimates the covariance of the result.

A step has nine parameters: a turn and a shift of the camera in its own frame, the delay, the
delay's drift, and the logarithm of the scale. Lengths in it are the video's.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial.transform import Rotation

from mde_core.calibration.hand_eye.motions import STEP, CameraMotions, Motions, SensorTrack
from mde_core.utils.arrays import Array, length

TURN, SHIFT, DELAY, DRIFT, SCALE = slice(0, 3), slice(3, 6), 6, 7, 8
ITERATIONS, CONVERGED = 15, 0.01
DEGREES_OF_FREEDOM = 4  # Of the residuals' Student distribution.
LEAST_NOISE = 5e-4  # In radians, and in median ranges.
BLOCK_SECONDS, FEWEST_BLOCKS = 3.0, 6
FEWEST_MOTIONS = 12
LEAST_SHARED = 0.5  # Of the log's information, what the video must confirm.


@dataclass(frozen=True, eq=False)
class Estimate:
    """The unknowns that take the sensor's motions to the camera's."""

    rotation: Array  # 3 x 3, from the optical frame to the sensor's.
    delay: float  # Seconds, in the middle of the recording.
    position: Array  # Of the lens in the sensor's frame, in the log's unit.
    scale: float = 1.0  # The video's length for one of the log's.
    drift: float = 0.0  # Seconds that the delay gains in a second.

    def stepped(self, step: Array) -> "Estimate":
        return Estimate(
            self.rotation @ Rotation.from_rotvec(step[TURN]).as_matrix(),
            self.delay + step[DELAY],
            self.position + self.rotation @ step[SHIFT] / self.scale,
            self.scale * np.exp(np.clip(step[SCALE], -1, 1)),
            self.drift + step[DRIFT],
        )

    def predict(self, camera: CameraMotions, sensor: SensorTrack) -> Motions:
        """Return the camera's motions as the log has them."""
        delays = self.delay + self.drift * _from_middle(camera)
        logged = sensor.motions(camera.starts - delays, camera.ends - delays)
        translations = logged.translations + logged.sweeps @ self.position
        return Motions(logged.rotations @ self.rotation, self.scale * translations @ self.rotation)


def initial_estimate(
    camera: CameraMotions, sensor: SensorTrack, delay: float, rotation: Array
) -> Estimate | None:
    """Complete a guess with the scale and the position, in which the translations are linear."""
    guess = Estimate(rotation, delay, np.zeros(3))
    predicted = guess.predict(camera, sensor)
    if (known := predicted.known).sum() < FEWEST_MOTIONS:
        return None
    sizes = length(predicted.translations[known])
    usual = max(float(np.quantile(sizes, 0.9)), 1e-12)
    weights = 1 / np.maximum(sizes / usual, 1)[:, None]  # A glitch must not set the scale.
    terms = (
        np.dstack([predicted.translations / usual, predicted.sweeps])[known] * weights[..., None]
    )
    terms, seen = terms.reshape(-1, 4), (camera.translations[known] * weights).ravel()
    solution = np.linalg.solve(terms.T @ terms + 1e-4 * len(sizes) * np.eye(4), terms.T @ seen)
    if (scale := solution[0] / usual) <= 0:
        return None
    return replace(guess, position=rotation @ solution[1:] / scale, scale=scale)


class Fit:
    """The robust least-squares problem, linearised at one estimate."""

    def __init__(self, camera: CameraMotions, sensor: SensorTrack, estimate: Estimate) -> None:
        self.estimate, self.camera, self._sensor = estimate, camera, sensor
        predicted = estimate.predict(camera, sensor)
        later, earlier = (
            _stacked(
                replace(estimate, delay=estimate.delay + shift).predict(camera, sensor), camera
            )
            for shift in (STEP / 2, -STEP / 2)
        )
        slopes, expected = (later - earlier) / STEP, _stacked(predicted, camera)
        self.used = used = np.isfinite(slopes[:, 0] + expected[:, 0])
        self._residuals = (_stacked(camera, camera) - expected)[used]
        self._travel = expected[used] * (0, 0, 0, 1, 1, 1)
        self._jacobian, self._seen_jacobian = (
            _jacobian(each, camera, slopes)[used] for each in (predicted, camera)
        )

    def at(self, estimate: Estimate) -> "Fit":
        return Fit(self.camera, self._sensor, estimate)

    def refined(self, fixed: Array | None = None) -> "Fit | None":
        """Take Gauss-Newton steps, none of them along the K x 9 orthonormal rows of `fixed`."""
        fit, free = self, np.eye(9) if fixed is None else np.eye(9) - fixed.T @ fixed
        for _ in range(ITERATIONS):
            if fit.used.sum() < FEWEST_MOTIONS:
                return None
            information = fit._information
            step = free @ np.linalg.solve(
                free @ information @ free + fit._damping, free @ fit._gradients.sum(axis=0)
            )
            if step @ information @ step < CONVERGED:
                break
            fit = self.at(fit.estimate.stepped(step))
        return fit if fit.used.sum() >= FEWEST_MOTIONS else None

    @cached_property
    def covariance(self) -> Array:
        """The 9 x 9 covariance, by a jackknife that leaves out a few seconds at a time.

        Neighbouring motions share their errors, so the residuals' own variance would promise too
        much. So would the noise in the log, which looks like motion. The information is therefore
        the product of the log's Jacobian and the video's, whose noises are independent.
        """
        seconds = self.camera.select(self.used).seconds
        count = max(round(seconds / BLOCK_SECONDS), FEWEST_BLOCKS)
        blocks = np.array_split(np.arange(self.used.sum()), count)
        each = self._weighted.transpose(0, 2, 1) @ self._seen_jacobian
        information = np.array([each[rows].sum(axis=0) for rows in blocks])
        gradients = np.array([self._gradients[rows].sum(axis=0) for rows in blocks])
        rest = information.sum(axis=0) - information + self._damping
        changes = np.linalg.solve(rest, gradients[..., None])[..., 0]
        # The factor is the variance of Student's distribution, for so few blocks.
        covariance = changes.T @ changes * (count - 1) / (count - 3)
        shared = information.sum(axis=0)
        for part in (TURN, SHIFT):
            # Where the log's motion is mostly its noise, only chance would give a small variance.
            own, axes = np.linalg.eigh((self._information + self._damping)[part, part])
            noisy = axes[:, np.diag(axes.T @ shared[part, part] @ axes) < LEAST_SHARED * own]
            covariance[part, part] += noisy @ noisy.T / self._damping[part, part].max()
        return np.asarray(covariance)

    @property
    def position_covariance(self) -> Array:
        """The lever arm's 3 x 3 covariance in the optical frame, in the log's unit."""
        return np.asarray(self.covariance[SHIFT, SHIFT] / self.estimate.scale**2)

    @cached_property
    def _information(self) -> Array:
        return np.asarray(self._weighted.reshape(-1, 9).T @ self._jacobian.reshape(-1, 9))

    @cached_property
    def _damping(self) -> Array:
        """The inverse variance of a step that is as long as any could be."""
        reach = 10 * float(np.median(self.camera.ranges))
        return np.diag(1 / np.array([1, 1, 1, reach, reach, reach, 0.5, 0.01, 1]) ** 2)

    @cached_property
    def _gradients(self) -> Array:
        return np.asarray(np.einsum("nia,ni->na", self._weighted, self._residuals))

    @cached_property
    def _weighted(self) -> Array:
        """The Jacobian times each motion's inverse covariance, which the residuals show.

        The full 6 x 6 matrix is needed, since a small turn and a step sideways look alike. The
        video's scale wanders, which adds an error along each translation.
        """
        residuals, travel = self._residuals, self._travel
        squares = np.einsum("ni,ni->n", travel, travel) + 1e-18
        far = squares >= np.median(squares)
        wander = 1.48 * np.median(np.abs(np.einsum("ni,ni->n", residuals, travel) / squares)[far])
        along = wander**2 * travel[:, :, None] * travel[:, None]
        scatter = np.diag((1.48 * np.median(np.abs(residuals), axis=0)) ** 2)
        for _ in range(3):
            scatter = scatter + LEAST_NOISE**2 * np.eye(6)
            inverse = np.linalg.inv(scatter + along)
            whitened = np.einsum("nij,nj->ni", inverse, residuals)
            distances = np.einsum("ni,ni->n", residuals, whitened)
            weights = (DEGREES_OF_FREEDOM + 6) / (DEGREES_OF_FREEDOM + distances)
            # One step of expectation maximisation, for the part that the scale does not explain.
            own = whitened @ scatter
            unsure = scatter - scatter @ inverse.mean(axis=0) @ scatter
            scatter = (own.T * weights) @ own / len(own) + unsure
        return np.asarray(weights[:, None, None] * inverse @ self._jacobian)


def _from_middle(camera: CameraMotions) -> Array:
    return np.asarray(camera.starts - camera.starts.mean())


def _stacked(motions: Motions, camera: CameraMotions) -> Array:
    """Return N x 6 rotations and translations. The latter are in median ranges, as their errors."""
    return np.hstack([motions.rotations, motions.translations / camera.ranges[:, None]])


def _jacobian(motions: Motions, camera: CameraMotions, slopes: Array) -> Array:
    """Return the N x 6 x 9 change of stacked motions with a step. `slopes` are the delay's."""
    stacked, jacobian = _stacked(motions, camera), np.zeros((len(slopes), 6, 9))
    for rows in (slice(0, 3), slice(3, 6)):
        jacobian[:, rows, TURN] = np.cross(np.eye(3), stacked[:, None, rows])
    jacobian[:, 3:, SHIFT] = motions.sweeps / camera.ranges[:, None, None]
    jacobian[:, :, DELAY], jacobian[:, :, DRIFT] = slopes, slopes * _from_middle(camera)[:, None]
    jacobian[:, 3:, SCALE] = stacked[:, 3:]
    return jacobian
