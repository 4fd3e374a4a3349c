"""What a procedure adds to a clean view. Each part is off at its default."""

from dataclasses import dataclass

import numpy as np

from mde_core.utils.units import MM


@dataclass(frozen=True)
class Clutter:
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
