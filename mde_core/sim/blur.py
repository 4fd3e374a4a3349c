"""What softens or tints the light between the wall and the sensor. Images are linear."""

import cv2
import numpy as np

from mde_core.sim.clutter import Clutter
from mde_core.utils.arrays import Array
from mde_core.utils.units import MM

# Red light travels furthest under the mucosa.
SCATTERED = np.array([1, 0.4, 0.3], np.float32)
FREE_PATH = 0.7 * MM


def degraded(
    light: Array, distance: Array, focal: float, clutter: Clutter, rng: np.random.Generator
) -> Array:
    """`distance` is NaN outside the picture."""
    content, width = ~np.isnan(distance), distance.shape[1]
    distance = np.where(content, distance, clutter.focus)
    # Light is divided by the blurred coverage at the end, so that the border does not darken it.
    image = np.dstack([light, content]).astype(np.float32)
    if clutter.scattering:
        spread = _uncovered(_blurred(image, focal * FREE_PATH / distance))
        image[..., :3] += clutter.scattering * SCATTERED * (spread - light) * content[..., None]
    if clutter.defocus:
        dioptres = np.abs(MM / distance - MM / clutter.focus)
        image = _blurred(image, clutter.defocus * width * dioptres)
    if clutter.motion:
        image = cv2.filter2D(image, -1, _streak(clutter.motion * width, rng))
    if clutter.smear:
        film = (clutter.smear * (0.5 + _patches(content.shape, 1, rng))).clip(0, clutter.smear)
        image += film * (cv2.GaussianBlur(image, (0, 0), 0.05 * width) - image)
    light = _uncovered(image) * content[..., None]
    if clutter.colour_cast:
        light *= np.exp(clutter.colour_cast * _patches(content.shape, 3, rng))
    return light


def _uncovered(image: Array) -> Array:
    return np.maximum(image[..., :3], 0) / (image[..., 3:] + 1e-6)


def _blurred(image: Array, sigma: Array) -> Array:
    """By a different amount at each pixel, up to a twentieth of the width."""
    levels = np.array([0, 0.006, 0.018, 0.05]) * image.shape[1]
    place = np.interp(sigma, levels, range(len(levels))).astype(np.float32)[..., None]
    result = image * np.maximum(1 - place, 0)
    for index, level in enumerate(levels[1:], 1):
        result += cv2.GaussianBlur(image, (0, 0), level) * np.maximum(1 - np.abs(place - index), 0)
    return result


def _streak(length: float, rng: np.random.Generator) -> Array:
    bearing, half = rng.uniform(0, np.pi), int(length / 2) + 1
    steps = np.linspace(-0.5, 0.5, 64) * length
    edges = np.arange(-half, half + 2) - 0.5
    return np.histogram2d(steps * np.sin(bearing), steps * np.cos(bearing), [edges, edges])[0] / 64


def _patches(shape: tuple[int, ...], channels: int, rng: np.random.Generator) -> Array:
    """Noise that changes about twice across the picture."""
    coarse = rng.standard_normal((3, 3, channels), np.float32)
    return cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC).reshape(*shape, channels)
