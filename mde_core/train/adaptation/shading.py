"""Shape from shading, with a light that moves with the camera (as in LightDepth).

One scope lights every frame alike: log brightness is a function of a wall's range, of its slant
and of its place in the picture, plus the frame's exposure. A model that serves any scope must guess
that function anew in each frame. Fitted to many frames, it shows where one frame's depth is off.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from mde_core.train.adaptation.refinement import (
    FEWEST_PIXELS,
    Linearised,
    Surface,
    cauchy_weights,
)
from mde_core.utils.arrays import Array

INDEPENDENT = 100.0  # The pixels that a frame's shading is worth.
ALBEDO_DEVIATION = 0.03  # Of smooth changes in the tissue's own log brightness.
DARK, CLIPPED = 8, 250  # In 8-bit levels.
LEAST_NOISE = 0.05
GRAZING = 0.1  # Light from other walls still reaches one that the lamps only graze.
PIXELS_FITTED, REWEIGHTINGS = 250, 5  # The first is for each frame.


@dataclass(frozen=True)
class Light:
    """How a scope lights the wall."""

    coefficients: Array  # One for each of `_features`.
    noise: float  # The width of the residuals in log brightness. Patchy tissue widens it.


def fit_light(surfaces: Iterable[Surface]) -> Light | None:
    """Fit one scope's light to frames with estimated ranges, if they show enough wall."""
    rows = []
    for surface in surfaces:
        brightness, is_exposed = _brightness(surface)
        if is_exposed.sum() >= FEWEST_PIXELS:
            table = np.column_stack([_features(surface, surface.log_range), brightness])[is_exposed]
            # Each frame has an exposure of its own.
            rows.append((table - table.mean(axis=0))[:: max(1, len(table) // PIXELS_FITTED)])
    if not rows:
        return None
    table = np.vstack(rows).astype(float)
    features, brightness, weights = table[:, :-1], table[:, -1], np.ones(len(table))
    for _ in range(REWEIGHTINGS):
        coefficients = np.linalg.lstsq(features * weights[:, None], brightness * weights, None)[0]
        residuals = features @ coefficients - brightness
        noise = max(1.5 * float(np.median(np.abs(residuals))), LEAST_NOISE)
        weights = 1 / np.hypot(noise, residuals)
    return Light(coefficients.astype(np.float32), noise)


class ShadingTerm:
    """The gap between a frame's brightness and what the light gives its ranges."""

    def __init__(self, surface: Surface, light: Light) -> None:
        self._surface, self._light = surface, light
        self._albedo, self.deviations = surface.nuisance(ALBEDO_DEVIATION)
        self._brightness, self._is_exposed = _brightness(surface)

    def linearised(self, log_range: Array, basis: Array, own: Array) -> Linearised:
        surface, coefficients = self._surface, self._light.coefficients
        features = _features(surface, log_range)
        residuals = features @ coefficients - self._brightness
        residuals += self._albedo @ own - np.median(residuals)
        relief, cosine = features[:, 0], features[:, 2]
        by_range = coefficients[0] + 2 * coefficients[1] * relief
        by_cosine = coefficients[2] + coefficients[3] / (cosine + GRAZING)
        by_slopes = -by_cosine * cosine**3 * surface.slopes(log_range)
        by_field = by_range[:, None] * surface.at(basis)
        by_field += (by_slopes[..., None] * surface.slopes(basis)).sum(axis=0)
        weights = cauchy_weights(residuals, self._light.noise, INDEPENDENT) * self._is_exposed
        return Linearised(residuals, weights, by_field, self._albedo)


def _features(surface: Surface, log_range: Array) -> Array:
    """Return what log brightness is linear in: range, slant, and the lamps' and lens's vignette."""
    relief = surface.at(log_range) - np.median(surface.at(log_range))
    cosine = 1 / np.sqrt(1 + np.square(surface.slopes(log_range)).sum(axis=0))
    x, y, z = surface.rays.T
    slant = cosine, np.log(cosine + GRAZING)
    return np.column_stack([relief, relief**2, *slant, x, y, x * x, y * y, x * y, (1 - z) ** 2])


def _brightness(surface: Surface) -> tuple[Array, Array]:
    """Return the log brightness of the surface's pixels, and which are well exposed."""
    grey = surface.at(cv2.GaussianBlur(surface.rgb.mean(axis=-1, dtype=np.float32), (0, 0), 0.8))
    return np.log(grey + 4), (grey > DARK) & (surface.at(surface.rgb).max(axis=-1) < CLIPPED)
