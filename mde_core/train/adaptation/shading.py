"""A frame's shading as evidence on its ranges.

A model that serves any scope must guess the light anew in each frame. One light that is fitted to
many frames of a scope shows where a frame's depth is off.
"""

import numpy as np

from mde_core.evaluation.consistency.light import BOUNCED, Light, Shading
from mde_core.evaluation.consistency.surface import Surface
from mde_core.train.adaptation.refinement import Linearised, cauchy_weights, nuisance
from mde_core.utils.arrays import Array

INDEPENDENT = 100.0  # The pixels that a frame's shading is worth.
ALBEDO_DEVIATION = 0.03  # Of smooth changes in the tissue's own log brightness.


class ShadingTerm:
    """The gap between a frame's brightness and what the light gives its ranges."""

    def __init__(self, surface: Surface, light: Light) -> None:
        self._surface, self._light, self._shading = surface, light, Shading(surface)
        self._albedo, self.deviations = nuisance(surface, ALBEDO_DEVIATION)

    def linearised(self, log_range: Array, basis: Array, own: Array) -> Linearised:
        surface, shading, light = self._surface, self._shading, self._light
        (relief, cosine), (lambert, curve) = shading.geometry(log_range), light.coefficients[:2]
        residuals = shading.features(relief, cosine) @ light.coefficients - shading.log_brightness
        residuals += self._albedo @ own - np.median(residuals)
        by_slopes = -lambert * cosine**3 / (cosine + BOUNCED) * surface.slopes(log_range)
        by_field = 2 * (curve * relief - lambert)[:, None] * surface.at(basis)
        by_field += (by_slopes[..., None] * surface.slopes(basis)).sum(axis=0)
        weights = cauchy_weights(residuals, light.noise, INDEPENDENT) * shading.is_exposed
        return Linearised(residuals, weights, by_field, self._albedo)
