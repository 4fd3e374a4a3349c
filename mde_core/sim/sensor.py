"""From light to 8-bit pixels: glare, blur, auto-exposure, tone curve and noise."""

import cv2
import numpy as np

from mde_core.sim.look import Sensor
from mde_core.utils.arrays import Array


def develop(light: Array, content: Array, sensor: Sensor, rng: np.random.Generator) -> Array:
    """`light` is H x W x 3 and linear. Outside `content` the result is black."""
    height, width = content.shape
    coverage = content.astype(np.float32)
    light = cv2.transform(light, np.diag(sensor.white_balance))
    if (sigma := sensor.blur * width) > 0.3:
        lit_share = cv2.GaussianBlur(coverage, (0, 0), sigma) + 1e-6
        light = cv2.GaussianBlur(light, (0, 0), sigma) / lit_share[..., None]
    luminance = cv2.cvtColor(light, cv2.COLOR_RGB2GRAY) * coverage
    surround = _surround(luminance) / (_surround(coverage) + 1e-6)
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
    picture += sensor.noise * grain(content, rng)
    return cv2.copyTo((picture * 255 + 0.5).clip(0, 255).astype(np.uint8), content.view(np.uint8))


def grain(content: Array, rng: np.random.Generator) -> Array:
    return rng.standard_normal((*content.shape, 1), np.float32)


def _surround(image: Array) -> Array:
    small = cv2.GaussianBlur(cv2.resize(image, (32, 32), interpolation=cv2.INTER_AREA), (0, 0), 2.5)
    return cv2.resize(small, image.shape[::-1])
