"""Everything about a picture that is not geometry: tissue, lamps, sensor and clutter."""

from dataclasses import dataclass

import numpy as np

from mde_core.utils.units import MM

Colour = tuple[float, float, float]


@dataclass(frozen=True)
class Tissue:
    colour: Colour = (0.72, 0.34, 0.31)
    tumour_colour: Colour = (0.7, 0.42, 0.34)
    mottle: float = 0.1
    grain: float = 0.04
    vessels: float = 0.45
    ring_pallor: float = 0.2
    bumps: float = 0.07
    gloss: float = 1.5
    shininess: float = 250.0
    texture_scale: float = 1.0
    texture_shift: float = 0.0


@dataclass(frozen=True)
class Lamps:
    positions: tuple[tuple[float, float, float], ...] = (
        (-1.6 * MM, 0.6 * MM, 0),
        (1.6 * MM, 0.6 * MM, 0),
    )
    beam: float = 1.2  # The power of the cosine by which light fades off axis.
    falloff: float = 2.0
    softness: float = 0.15  # Light wraps round this far, as it does in translucent tissue.
    bounce: float = 0.7


@dataclass(frozen=True)
class Sensor:
    brightness: float = 0.5
    peak_metering: float = 0.3
    gamma: float = 2.2
    shoulder: float = 0.5
    shadow_lift: float = 0.05
    black_point: float = 0.0
    glare: float = 0.01
    white_balance: Colour = (1.0, 1.0, 1.0)
    blur: float = 0.002  # A share of the picture's width.
    noise: float = 0.008
    jpeg_quality: int = 92


@dataclass(frozen=True)
class Clutter:
    """What a procedure adds to a clean view. Each part is off at its default."""

    shadows: bool = False
    blood: float = 0.0  # Roughly the share of the wall that it covers.
    mucus: float = 0.0
    bubbles: int = 0
    instrument: bool = False
    tube: bool = False  # The scope is in an endotracheal tube, if there is room for one.
    opening: bool = False  # Part of the wall is missing, as at the open ends of a phantom.
    scattering: float = 0.0  # The share of red light that comes back beside where it went in.
    defocus: float = 0.0  # The blur at 1 mm, as a share of the picture's width.
    focus: float = 15 * MM
    motion: float = 0.0  # A streak's length, as a share of the width.
    smear: float = 0.0  # How opaque a film on the lens is.
    colour_cast: float = 0.0  # Its change across the picture.

    @classmethod
    def random(cls, rng: np.random.Generator) -> "Clutter":
        def sometimes(chance: float, low: float, high: float) -> float:
            return rng.uniform(low, high) * (rng.random() < chance)

        return cls(
            shadows=rng.random() < 0.5,
            blood=sometimes(0.2, 0.15, 0.9) ** 2,
            mucus=sometimes(0.25, 0.03, 0.35),
            bubbles=round(sometimes(0.2, 2, 24)),
            instrument=rng.random() < 0.2,
            tube=rng.random() < 0.15,
            opening=rng.random() < 0.05,
            scattering=sometimes(0.5, 0.1, 0.6),
            defocus=sometimes(0.3, 0.01, 0.07),
            focus=rng.uniform(7, 30) * MM,
            motion=sometimes(0.2, 0.015, 0.07),
            smear=sometimes(0.1, 0.2, 0.7),
            colour_cast=sometimes(0.4, 0.02, 0.15),
        )


@dataclass(frozen=True)
class Appearance:
    tissue: Tissue = Tissue()
    lamps: Lamps = Lamps()
    sensor: Sensor = Sensor()
    clutter: Clutter = Clutter()

    @classmethod
    def random(cls, rng: np.random.Generator, cluttered: bool = False) -> "Appearance":
        """Draw from ranges wider than any one scope's, so that a model leans on none of them."""
        clean = _random_tissue(rng), _random_lamps(rng), _random_sensor(rng)
        return cls(*clean, Clutter.random(rng) if cluttered else Clutter())


GREY = (0.6, 0.6, 0.6)
# A bare mesh: matte, under one lamp at the lens, in linear light with no camera's processing.
UNTEXTURED = Appearance(
    Tissue(GREY, GREY, mottle=0, grain=0, vessels=0, ring_pallor=0, bumps=0, gloss=0),
    Lamps(positions=((0, 0, 0),), softness=0, bounce=0),
    Sensor(0.6, peak_metering=1, gamma=1, shoulder=0, shadow_lift=0, glare=0, blur=0, noise=0),
)


def _colour(values: np.ndarray) -> Colour:
    red, green, blue = values.tolist()
    return red, green, blue


def _random_tissue(rng: np.random.Generator) -> Tissue:
    green = rng.uniform(0.25, 0.85)
    colour = rng.uniform(0.5, 0.9) * np.array([1, green, min(green * rng.uniform(0.65, 1.25), 1)])
    # Growths range from the wall's own colour to dark red, yellow and white.
    tint = rng.normal(0, 0.3) + rng.normal(0, 0.4) * np.array([0, 1, 1]) + rng.normal(0, 0.15, 3)
    tumour = (colour * np.exp(tint * (rng.random() < 0.8))).clip(0.04, 0.9)
    return Tissue(
        colour=_colour(colour),
        tumour_colour=_colour(tumour),
        mottle=0.35 * rng.random() ** 2,
        grain=0.15 * rng.random() ** 2,
        vessels=max(rng.uniform(-0.3, 1.0), 0),
        ring_pallor=max(rng.uniform(-0.3, 0.45), 0),
        bumps=0.2 * rng.random() ** 1.5,
        gloss=float(np.exp(rng.uniform(-2.5, 1.5))),
        shininess=float(np.exp(rng.uniform(3, 6.5))),
        texture_scale=float(np.exp(rng.uniform(-1.0, 1.0))),
        texture_shift=rng.uniform(0, 1000),
    )


def _random_lamps(rng: np.random.Generator) -> Lamps:
    count = rng.choice([1, 2, 3], p=[0.15, 0.7, 0.15])
    bearings = rng.uniform(0, 2 * np.pi) + np.arange(count) * 2 * np.pi / count * rng.uniform(
        0.7, 1
    )
    reach, setback = rng.uniform(0.7, 2.8) * MM, rng.uniform(0, 1) ** 2 * MM
    return Lamps(
        positions=tuple((reach * np.cos(at), reach * np.sin(at), -setback) for at in bearings),
        beam=3.5 * rng.random() ** 1.5,
        falloff=float(np.clip(rng.normal(2.0, 0.15), 1.5, 2.2)),
        softness=0.5 * rng.random() ** 2,
        bounce=max(rng.uniform(-0.15, 1.4), 0),
    )


def _random_sensor(rng: np.random.Generator) -> Sensor:
    return Sensor(
        brightness=rng.uniform(0.28, 0.68),
        peak_metering=rng.uniform(0, 0.7),
        gamma=rng.uniform(1.8, 2.6) if rng.random() < 0.75 else rng.uniform(1.0, 1.8),
        shoulder=max(rng.uniform(-0.4, 1), 0),
        shadow_lift=max(rng.uniform(-0.35, 0.35), 0),
        black_point=max(rng.uniform(-0.2, 0.1), 0),
        glare=0.05 * rng.random() ** 3,
        white_balance=_colour(np.exp(rng.normal(0, 0.15, 3))),
        blur=0.008 * rng.random() ** 3,
        noise=0.025 * rng.random() ** 2,
        jpeg_quality=int(99 - 50 * rng.random() ** 3),
    )
