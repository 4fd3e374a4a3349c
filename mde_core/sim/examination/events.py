"""What happens during an examination: breathing, coughs, smears on the lens, and a tool."""

from dataclasses import dataclass, replace

import numpy as np

from mde_core.sim.appearance import Appearance, Clutter
from mde_core.sim.instrument import Rod, random_tool
from mde_core.sim.noise import waves
from mde_core.sim.trajectory import FRAME_RATE
from mde_core.utils.arrays import Array
from mde_core.utils.units import MM

# The strain along x, y and z at the top of a breath, and of a cough.
BREATH, COUGH = np.array([0.015, 0.03, 0.025]), np.array([-0.04, -0.14, -0.01])
COUGH_JOLT = np.radians(6)
# The seconds of examination for each event. A shorter examination has one, from 6 s on.
PER_COUGH, PER_SMEAR, PER_TOOL, SHORTEST = 40, 16, 40, 6


@dataclass(frozen=True)
class Events:
    """One row for each frame."""

    stretch: Array  # The airway's size along x, y and z, as a share of that at rest.
    jolt: Array  # Pitch and yaw, in radians.
    smeared: Array
    tool_out: Array  # From 0, in the working channel, to 1.
    tool: list[Rod]

    @classmethod
    def random(cls, frames: int, rng: np.random.Generator) -> "Events":
        seconds = np.arange(frames) / FRAME_RATE
        breath = np.sin(2 * np.pi * (seconds / rng.uniform(3, 5) + rng.random()))
        cough = np.sin(np.pi * _spells(seconds, PER_COUGH, (0.4, 0.7), rng)) ** 2
        stretch = 1 + np.outer(breath * rng.uniform(0.6, 1), BREATH) + np.outer(cough, COUGH)
        jolt = COUGH_JOLT * cough[:, None] * waves(seconds[:, None], 0.3, rng, 2)
        smeared = _spells(seconds, PER_SMEAR, (0.6, 1.5), rng) > 0
        tool_out = np.minimum(2 * np.sin(np.pi * _spells(seconds, PER_TOOL, (2, 4), rng)), 1)
        return cls(stretch, jolt, smeared, tool_out * (rng.random() < 0.7), random_tool(rng))

    def appearance(self, frame: int, clean: Appearance) -> Appearance:
        if not self.smeared[frame]:
            return clean
        red, green, blue = clean.sensor.white_balance
        film = replace(clean.sensor, glare=0.6, white_balance=(red, green, 0.75 * blue))
        return replace(clean, sensor=film, clutter=Clutter(defocus=0.06, focus=0.8 * MM))

    def tool_at(self, frame: int) -> list[Rod]:
        if not self.tool_out[frame]:
            return []
        shaft = self.tool[0]
        back = shaft.heading * sum(rod.reach for rod in self.tool[:2]) * (1 - self.tool_out[frame])
        return [replace(rod, start=rod.start - back) for rod in self.tool]


def _spells(
    seconds: Array, every: float, lengths: tuple[float, float], rng: np.random.Generator
) -> Array:
    """How far each time is through a spell, from 0 to 1, and 0 between spells."""
    total, shares = seconds[-1], np.zeros(len(seconds))
    count = max(int(total / every), int(total >= SHORTEST))
    for index in range(count):
        # The first seconds stay quiet, and so do a few after each spell.
        span = min(rng.uniform(*lengths), 0.3 * total)
        share = (seconds - total * (index + rng.uniform(0.3, 0.65)) / count) / span
        shares += np.where((share > 0) & (share < 1), share, 0)
    return shares
