"""The light of a scope, which moves with its camera.

Log brightness is Lambert's law under a lamp at the lens, through the camera's tone curve and
vignette, plus the frame's exposure. One such light holds for all of a scope's frames.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from mde_core.evaluation.consistency.surface import FEWEST_PIXELS, Surface
from mde_core.utils.arrays import Array

DARK, CLIPPED = 8, 250  # In 8-bit levels.
BOUNCED = 0.4  # Light from other walls still reaches one that the lamps only graze.
NOISE = 0.05  # The least width of the residuals, in log brightness.
ROWS_FITTED, REWEIGHTINGS = 30_000, 4


class Shading:
    """A surface's brightness, and what a light needs to predict it. Rows are its pixels."""

    def __init__(self, surface: Surface) -> None:
        self._surface = surface
        grey = cv2.GaussianBlur(surface.rgb.mean(axis=-1, dtype=np.float32), (0, 0), 0.8)
        self.log_brightness = np.log(surface.at(grey) + 4)
        is_clipped = surface.at(surface.rgb).max(axis=-1) >= CLIPPED
        self.is_exposed = (surface.at(grey) > DARK) & ~is_clipped

    def geometry(self, log_range: Array) -> tuple[Array, Array]:
        """Return the log range about its median, and the cosine of the angle of incidence."""
        relief = self._surface.at(log_range)
        cosine = 1 / np.sqrt(1 + np.square(self._surface.slopes(log_range)).sum(axis=0))
        return relief - np.median(relief), cosine

    def features(self, relief: Array, cosine: Array) -> Array:
        """Return what log brightness is linear in, from the results of `geometry`.

        Range and slant share one factor. Otherwise, brightness itself would pass for a depth.
        """
        x, y, z = self._surface.rays.T
        lambert = np.log(cosine + BOUNCED) - 2 * relief
        return np.column_stack([lambert, relief**2, x, y, x * x, y * y, x * y, (1 - z) ** 2])

    def table(self) -> Array | None:
        """Return the features and then the log brightness, without the frame's exposure."""
        if self.is_exposed.sum() < FEWEST_PIXELS:
            return None
        features = self.features(*self.geometry(self._surface.log_range))
        table = np.column_stack([features, self.log_brightness])[self.is_exposed]
        return np.asarray(table - table.mean(axis=0))


@dataclass(frozen=True)
class Light:
    """How one scope lights the wall."""

    coefficients: Array  # One for each of `Shading.features`.
    noise: float  # The width of the residuals, in log brightness. Patchy tissue widens it.

    @classmethod
    def fit(cls, tables: Sequence[Array]) -> "Light":
        """Fit a light to each frame's `Shading.table`, with Cauchy weights."""
        step = 1 + sum(map(len, tables)) // ROWS_FITTED
        rows = np.vstack([table[index % step :: step] for index, table in enumerate(tables)])
        features, brightness = rows[:, :-1].astype(float), rows[:, -1]
        weights = np.ones(len(rows))
        for _ in range(REWEIGHTINGS):
            found = np.linalg.lstsq(features * weights[:, None], brightness * weights, None)[0]
            residuals = features @ found - brightness
            noise = max(1.5 * float(np.median(np.abs(residuals))), NOISE)
            weights = 1 / np.hypot(noise, residuals)
        return cls(found.astype(np.float32), noise)

    def residual(self, table: Array) -> float:
        """Return the mean gap between a frame's log brightness and what this light gives it."""
        return float(np.abs(table[:, :-1] @ self.coefficients - table[:, -1]).mean())
