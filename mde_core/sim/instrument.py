"""A catheter or probe out of the working channel: a rod with a round tip, beside the lens."""

from dataclasses import dataclass

import numpy as np

from mde_core.arrays import Array, normalized
from mde_core.units import MM

# Steel, a white sheath, and coloured ones.
COLOURS = np.array([[0.3, 0.3, 0.32], [0.85, 0.85, 0.8], [0.1, 0.25, 0.6], [0.7, 0.6, 0.15]])


@dataclass(frozen=True)
class Instrument:
    """In the camera's frame."""

    mouth: Array
    heading: Array
    radius: float
    reach: float
    colour: Array
    band: float  # The spacing of its marks or coils.
    band_contrast: float

    @classmethod
    def random(cls, rng: np.random.Generator) -> "Instrument":
        bearing, radius = rng.uniform(0, 2 * np.pi), rng.uniform(0.5, 1.0) * MM
        side = np.array([np.cos(bearing), np.sin(bearing), 0])
        return cls(
            mouth=side * (radius + rng.uniform(0.8, 1.6) * MM),
            heading=normalized(np.array([*rng.normal(0, 0.06, 2), 1])),
            radius=radius,
            reach=rng.uniform(3, 22) * MM,
            colour=(rng.choice(COLOURS) * np.exp(rng.normal(0, 0.25, 3))).clip(0, 0.9),
            band=rng.uniform(0.4, 4) * MM,
            band_contrast=max(rng.uniform(-0.7, 0.7), 0),
        )

    def distance(self, rays: Array) -> Array:
        """Along each unit ray (N x 3) from the lens, or +Inf."""
        slope = rays @ self.heading
        across = self.mouth - self.heading * (self.mouth @ self.heading)
        shaft = _first_root(1 - slope**2, rays @ across, across @ across - self.radius**2)
        shaft[np.abs(shaft * slope) > self.reach] = np.inf
        tip = across + self.heading * self.reach
        return np.minimum(shaft, _first_root(1.0, rays @ tip, tip @ tip - self.radius**2))

    def surface(self, points: Array) -> tuple[Array, Array]:
        """The normal (N x 3) and the albedo (3 x N) at points on it."""
        along = np.minimum(points @ self.heading, self.reach)
        axis = self.mouth + (along - self.mouth @ self.heading)[:, None] * self.heading
        marks = 1 - self.band_contrast * (along / self.band % 1 < 0.4)
        return normalized(points - axis), self.colour[:, None] * marks


def _first_root(square: Array | float, half_linear: Array, constant: float) -> Array:
    """The smaller t with square t^2 - 2 half_linear t + constant = 0, if it is positive."""
    with np.errstate(invalid="ignore", divide="ignore"):
        root = constant / (half_linear + np.sqrt(half_linear**2 - square * constant))
    return np.where(root > 0, root, np.inf)
