"""First guesses with no prior: the delay by cross-correlation, and the rotation in closed form.

At the right delay, one rotation takes the camera's motions to the sensor's. So each delay is
scored by the correlation that is left after the best rotation (Wahba's problem).
"""

import numpy as np
from scipy.signal import fftconvolve

from mde_core.calibration.hand_eye.motions import (
    STEP,
    CameraMotions,
    Motions,
    SensorTrack,
)
from mde_core.utils.arrays import Array, length

SMALL_TURN = np.radians(3.0)  # Smaller turns are not enlarged, since they may be all noise.
LEAST_OVERLAP = 0.3  # Of the most motions that any delay pairs.


def directions(motions: Motions) -> Array:
    """Return the rotations and the translations as N x 2 x 3 vectors that are shorter than 1.

    This removes the unit, and bounds what a glitch can do. Unknown motions are zero.
    """
    vectors = np.nan_to_num(np.stack([motions.rotations, motions.translations], axis=1))
    sizes = length(vectors)
    usual = np.quantile(sizes[motions.known], 0.9, axis=0) / 2 if motions.known.any() else 0
    return np.asarray(vectors / np.hypot(sizes, np.maximum(usual, (SMALL_TURN, 1e-12)))[..., None])


def search(
    camera: CameraMotions, sensor: SensorTrack, longest_delay: float
) -> list[tuple[float, Array]]:
    """Return guesses of the delay, each with a 3 x 3 rotation from the camera to the sensor.

    One guess uses all of the motion. The other uses only the rotations, which a long lever arm
    does not disturb.
    """
    logged = sensor.motions(sensor.times, sensor.times + np.median(camera.ends - camera.starts))
    cells = np.rint((camera.starts - camera.starts[0]) / STEP).astype(int)
    seen, is_seen = np.zeros((cells[-1] + 1, 2, 3)), np.zeros(cells[-1] + 1)
    seen[cells], is_seen[cells] = directions(camera), 1
    measured, is_measured = directions(logged), logged.known.astype(float)

    counts = _correlate(is_seen, is_measured).round()
    delays = (
        camera.starts[0] - sensor.times[0] + STEP * (np.arange(len(counts)) + 1 - len(measured))
    )
    usable = (counts > max(LEAST_OVERLAP * counts.max(), 1)) & (np.abs(delays) <= longest_delay)
    if not usable.any():
        return []
    counts, delays = counts[usable], delays[usable]
    products = _correlate(seen[:, :, None, :], measured[:, :, :, None])[usable]
    seen_sums = _correlate(seen, is_measured[:, None, None])[usable]
    measured_sums = _correlate(is_seen[:, None, None], measured)[usable]
    # A steady advance fits at every delay, so only the changes of the motion count.
    means = measured_sums[..., None] * seen_sums[..., None, :] / counts[:, None, None, None]
    guesses = []
    for parts in (slice(2), slice(1)):
        _, scores = _best_rotations((products - means)[:, parts].sum(axis=1))
        best = int(np.argmax(scores / np.sqrt(counts)))
        rotation, _ = _best_rotations(products[best, parts].sum(axis=0))
        guesses.append((float(delays[best]), rotation))
    return guesses


def _correlate(video: Array, log: Array) -> Array:
    """Sum the products of two series along their first axes, at every shift."""
    return np.asarray(fftconvolve(video, log[::-1], axes=0))


def _best_rotations(products: Array) -> tuple[Array, Array]:
    """Return the rotations nearest to ... x 3 x 3 sums of outer products, and their scores."""
    left, singular, right = np.linalg.svd(products)
    sign = np.linalg.det(left @ right)
    left[..., 2] *= sign[..., None]
    return left @ right, singular[..., 0] + singular[..., 1] + sign * singular[..., 2]
