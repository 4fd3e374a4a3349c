"""From linear light to 8-bit pixels: scattering, blur, glare, exposure, tone curve and noise."""

import cv2
import numpy as np

from mde_core.sim.appearance import Clutter, Sensor
from mde_core.utils.arrays import Array
from mde_core.utils.units import MM

# Red light travels furthest under the mucosa.
SCATTERED = np.array([1, 0.4, 0.3], np.float32)
FREE_PATH = 0.7 * MM


def expose(light: Array, content: Array, sensor: Sensor, rng: np.random.Generator) -> Array:
    """Turn linear H x W x 3 light into 8-bit RGB, which is black outside `content`."""
    height, width = content.shape
    coverage = content.astype(np.float32)
    light = cv2.transform(light, np.diag(sensor.white_balance))
    if (sigma := sensor.blur * width) > 0.3:
        lit_share = cv2.GaussianBlur(coverage, (0, 0), sigma) + 1e-6
        light = cv2.GaussianBlur(light, (0, 0), sigma) / lit_share[..., None]
    luminance = cv2.cvtColor(light, cv2.COLOR_RGB2GRAY) * coverage
    surround = _local_mean(luminance) / (_local_mean(coverage) + 1e-6)
    surround += 0.02 * surround.max() + 1e-12
    # Scopes brighten the dark parts of the picture.
    lift = (surround / surround.mean()) ** -sensor.shadow_lift
    light = (light + sensor.glare * surround[..., None]) * lift[..., None]

    levels = (luminance * lift)[content][:: max(1, height * width // 4000)] ** (1 / sensor.gamma)
    metered = levels.mean() + sensor.peak_metering * (
        0.7 * np.quantile(levels, 0.95) - levels.mean()
    )
    light *= np.float32((sensor.brightness / max(metered, 1e-4)) ** sensor.gamma)
    light *= (1 + 0.3 * sensor.shoulder) / (1 + sensor.shoulder * light)

    picture = (cv2.pow(light, 1 / sensor.gamma) - sensor.black_point) / (1 - sensor.black_point)
    picture += sensor.noise * sensor_noise(content, rng)
    return cv2.copyTo((picture * 255 + 0.5).clip(0, 255).astype(np.uint8), content.view(np.uint8))


def sensor_noise(content: Array, rng: np.random.Generator) -> Array:
    return rng.standard_normal((*content.shape, 1), np.float32)


def _local_mean(image: Array) -> Array:
    small = cv2.GaussianBlur(cv2.resize(image, (32, 32), interpolation=cv2.INTER_AREA), (0, 0), 2.5)
    return cv2.resize(small, image.shape[::-1])


def blur_and_tint(
    light: Array, distance: Array, focal: float, clutter: Clutter, rng: np.random.Generator
) -> Array:
    """Apply the clutter's optical effects to H x W x 3 light. `distance` is NaN off the picture."""
    content, width = ~np.isnan(distance), distance.shape[1]
    distance = np.where(content, distance, clutter.focus)
    # Light is divided by the blurred coverage at the end, so that the border does not darken it.
    image = np.dstack([light, content]).astype(np.float32)
    if clutter.scattering:
        spread = _divide_by_coverage(_variable_blur(image, focal * FREE_PATH / distance))
        image[..., :3] += clutter.scattering * SCATTERED * (spread - light) * content[..., None]
    if clutter.defocus:
        dioptres = np.abs(MM / distance - MM / clutter.focus)
        image = _variable_blur(image, clutter.defocus * width * dioptres)
    if clutter.motion:
        image = cv2.filter2D(image, -1, _motion_kernel(clutter.motion * width, rng))
    if clutter.smear:
        film = (clutter.smear * (0.5 + _coarse_noise(content.shape, 1, rng))).clip(0, clutter.smear)
        image += film * (cv2.GaussianBlur(image, (0, 0), 0.05 * width) - image)
    light = _divide_by_coverage(image) * content[..., None]
    if clutter.colour_cast:
        light *= np.exp(clutter.colour_cast * _coarse_noise(content.shape, 3, rng))
    return light


def _divide_by_coverage(image: Array) -> Array:
    return np.maximum(image[..., :3], 0) / (image[..., 3:] + 1e-6)


def _variable_blur(image: Array, sigma: Array) -> Array:
    """Blur by a different amount at each pixel, up to a twentieth of the width."""
    levels = np.array([0, 0.006, 0.018, 0.05]) * image.shape[1]
    place = np.interp(sigma, levels, range(len(levels))).astype(np.float32)[..., None]
    result = image * np.maximum(1 - place, 0)
    for index, level in enumerate(levels[1:], 1):
        result += cv2.GaussianBlur(image, (0, 0), level) * np.maximum(1 - np.abs(place - index), 0)
    return result


def _motion_kernel(length: float, rng: np.random.Generator) -> Array:
    bearing, half = rng.uniform(0, np.pi), int(length / 2) + 1
    steps = np.linspace(-0.5, 0.5, 64) * length
    edges = np.arange(-half, half + 2) - 0.5
    return np.histogram2d(steps * np.sin(bearing), steps * np.cos(bearing), [edges, edges])[0] / 64


def _coarse_noise(shape: tuple[int, ...], channels: int, rng: np.random.Generator) -> Array:
    """Noise that changes about twice across the picture."""
    coarse = rng.standard_normal((3, 3, channels), np.float32)
    return cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC).reshape(*shape, channels)
