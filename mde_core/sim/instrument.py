"""What a procedure puts into the airway: tools out of the working channel, and the breathing tube.

All are in the camera's frame.
"""

from dataclasses import dataclass, replace

import numpy as np

from mde_core.utils.arrays import Array, length, normalized
from mde_core.utils.units import MM

# Steel, a white sheath, black plastic, and coloured sheaths.
COLOURS = np.array(
    [
        *[[0.3, 0.3, 0.32], [0.85, 0.85, 0.8]] * 2,
        [0.03, 0.03, 0.035],
        [0.1, 0.25, 0.6],
        [0.7, 0.6, 0.15],
        [0.1, 0.45, 0.25],
    ]
)
TUBE_RADII = 3.25 * MM, 4.5 * MM  # Sizes 6.5 to 9.


@dataclass(frozen=True)
class Rod:
    """A cylinder with a round tip: a catheter, a probe, or a part of a forceps."""

    start: Array
    heading: Array
    radius: float
    reach: float
    colour: Array
    band: float  # The spacing of its marks or coils.
    band_contrast: float

    def distance(self, rays: Array) -> Array:
        """Along each unit ray (N x 3) from the lens, or +Inf."""
        slope, behind = rays @ self.heading, self.start @ self.heading
        across = self.start - self.heading * behind
        shaft = _first_root(1 - slope**2, rays @ across, across @ across - self.radius**2)
        with np.errstate(invalid="ignore"):
            shaft[np.abs(shaft * slope - behind - self.reach / 2) > self.reach / 2] = np.inf
        ends = (self.start, self.start + self.heading * self.reach)
        caps = [_first_root(1.0, rays @ end, end @ end - self.radius**2) for end in ends]
        return np.minimum(shaft, np.minimum(*caps))

    def surface(self, points: Array) -> tuple[Array, Array]:
        """The normal (N x 3) and the albedo (3 x N) at points on it."""
        along = ((points - self.start) @ self.heading).clip(0, self.reach)
        axis = self.start + along[:, None] * self.heading
        marks = 1 - self.band_contrast * (along / self.band % 1 < 0.4)
        return normalized(points - axis), self.colour[:, None] * marks


def random_tool(rng: np.random.Generator) -> list[Rod]:
    """A shaft beside the lens, which may end in a thicker head, a needle or two jaws."""
    bearing, radius = rng.uniform(0, 2 * np.pi), rng.uniform(0.45, 1.2) * MM
    side = np.array([np.cos(bearing), np.sin(bearing), 0])
    heading = normalized(np.array([*rng.normal(0, rng.choice([0.05, 0.15]), 2), 1]))
    shaft = Rod(
        start=side * (radius + rng.uniform(0.7, 1.8) * MM) - heading * MM,
        heading=heading,
        radius=radius,
        reach=rng.uniform(3, 22) * MM,
        colour=_plastic(rng),
        band=rng.uniform(0.3, 4) * MM,
        band_contrast=max(rng.uniform(-0.7, 0.7), 0),
    )
    tip = shaft.start + heading * shaft.reach
    head = replace(shaft, start=tip, reach=rng.uniform(2, 6) * MM, colour=_plastic(rng))
    kind = rng.choice(["plain", "head", "needle", "jaws"], p=[0.5, 0.15, 0.1, 0.25])
    if kind == "jaws":
        opening = normalized(np.cross(heading, rng.normal(size=3))) * rng.uniform(0, 1.1)
        jaws = [normalized(heading + sign * opening) for sign in (-1, 1)]
        return [shaft, *(replace(head, heading=jaw, radius=0.7 * radius) for jaw in jaws)]
    if kind == "plain":
        return [shaft]
    return [shaft, replace(head, radius=radius * (1.25 if kind == "head" else 0.35))]


@dataclass(frozen=True)
class Tube:
    """An endotracheal tube, seen from inside."""

    axis: Array  # Its point nearest to the lens.
    heading: Array
    radius: float
    reach: float  # To the middle of its bevelled end.
    bevel: Array
    colour: Array
    stripe: Array  # The side of its radio-opaque line.

    @classmethod
    def random(cls, heading: Array, rng: np.random.Generator) -> "Tube":
        radius = rng.uniform(*TUBE_RADII)
        offset, bevel, stripe = normalized(np.cross(heading, rng.normal(size=(3, 3))))
        tint = np.array([rng.uniform(0.75, 1.15), 1, rng.uniform(0.85, 1.15)])
        return cls(
            axis=offset * rng.uniform(0, radius - 2 * MM),
            heading=heading,
            radius=radius,
            reach=5 * MM + 70 * MM * rng.random() ** 2,
            bevel=bevel * rng.uniform(0.5, 1.3),
            colour=rng.uniform(0.3, 0.8) * tint,
            stripe=stripe,
        )

    def distance(self, rays: Array) -> Array:
        square, half = np.maximum(1 - (rays @ self.heading) ** 2, 1e-9), rays @ self.axis
        inside = self.radius**2 - self.axis @ self.axis
        distance = (half + np.sqrt(half**2 + square * inside)) / square
        past_the_end = distance * (rays @ (self.heading + self.bevel)) > self.reach
        return np.where(past_the_end, np.inf, distance)

    def surface(self, points: Array) -> tuple[Array, Array]:
        normal = self.axis + np.outer(points @ self.heading, self.heading) - points
        normal /= length(normal)[:, None]
        on_line = normal @ self.stripe > 0.99
        return normal, np.where(on_line, COLOURS[5, :, None], self.colour[:, None])


def _plastic(rng: np.random.Generator) -> Array:
    tint = rng.normal(0, 0.25) + rng.normal(0, 0.12, 3)
    return (rng.choice(COLOURS) * np.exp(tint)).clip(0, 0.95)


def _first_root(square: Array | float, half_linear: Array, constant: Array | float) -> Array:
    """The smaller t with square t^2 - 2 half_linear t + constant = 0, if it is positive."""
    with np.errstate(invalid="ignore", divide="ignore"):
        root = constant / (half_linear + np.sqrt(half_linear**2 - square * constant))
    return np.where(root > 0, root, np.inf)
