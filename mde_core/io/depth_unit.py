"""The unit of true depth: how a user states it, and what is implausible if nobody has."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mde_core.utils.arrays import Array
from mde_core.utils.errors import InputError
from mde_core.utils.files.text import MOST_YAML, read_text
from mde_core.utils.units import MM

UNIT_FILE = "depth_unit.txt"
LENGTHS = {"um": 1e-3 * MM, "\u03bcm": 1e-3 * MM, "mm": MM, "cm": 10 * MM, "m": 1.0}
STATEMENT = re.compile(
    rf"(?P<size>\d*\.?\d+(e-?\d+)?)?(?P<length>{'|'.join(LENGTHS)})(/(?P<counts>[1-9]\d*))?"
)
SAMPLES = 64  # Along a frame's shorter side.


@dataclass(frozen=True)
class DepthUnit:
    metres: float  # What a stored 1 stands for.

    @classmethod
    def parse(cls, text: str) -> "DepthUnit":
        """Read a length such as `0.1mm`, or a full scale such as `100mm/65535`."""
        plain = "".join(text.casefold().split()).strip("\"'")
        # Only after a zero can a comma not be a thousands separator.
        found = STATEMENT.fullmatch(re.sub("^0,", "0.", plain))
        size = float(found["size"] or 1) / float(found["counts"] or 1) if found else 0
        if not found or not 1e-9 <= (metres := size * LENGTHS[found["length"]]) <= 1:
            raise InputError(
                f"{text.strip()[:40]!r} is no unit of depth; give the length that a stored 1 "
                "stands for, as in 0.1mm or 100mm/65535"
            )
        return cls(metres)

    def to_metres(self, stored: Array) -> Array:
        """Return float32 metres, with NaN where a value is 0 or less, or has saturated."""
        depth = stored.astype(np.float32) * np.float32(self.metres)
        depth[(stored <= 0) | ((stored == 65535) & (stored.dtype.kind == "u"))] = np.nan
        return depth


def unit_file(*folders: Path) -> Path | None:
    return next((file for each in folders if (file := each / UNIT_FILE).is_file()), None)


def stated_unit(file: Path | None, given: DepthUnit | None = None) -> DepthUnit | None:
    """Return the unit in a folder's file, or the one given by `--depth-unit`."""
    if file is None:
        return given
    text = re.sub("#.*", "", read_text(file, MOST_YAML))
    try:
        own = DepthUnit.parse(text)
    except InputError as error:
        raise InputError(f"{file}: {error}") from error
    if given and abs(given.metres / own.metres - 1) > 1e-3:
        raise InputError(f"{file} states another unit than --depth-unit; leave out one of them")
    return own


class DepthStatistics:
    """Gathers how deep a recording's true depth is, to tell whether a scope could have seen it."""

    def __init__(self) -> None:
        self._rows: list[Array] = []

    def add(self, depth: Array) -> None:
        step = max(1, min(depth.shape) // SAMPLES)
        sample = depth[::step, ::step]
        if (known := sample[np.isfinite(sample)]).size:
            self._rows.append(np.percentile(known, (5, 50, 99)) / MM)

    def check(self, origin: Path, assumed: str) -> None:
        """Refuse depth whose `assumed` unit makes it far smaller or larger than a lumen."""
        if not self._rows:
            return
        near, middle, far = np.median(self._rows, axis=0)
        farthest = max(row[-1] for row in self._rows)
        # In an airway these are about 3, 6 and 30 mm, and in a colon 6, 20 and 75 mm.
        is_small = (middle < 1.5 and farthest < 20) or (near < 1.5 and farthest <= 10)
        is_large = near > 100 or (near > 8 and middle > 18 and far > 100)
        if is_small or is_large:
            raise InputError(
                f"{origin}: read as {assumed}, the true depth usually runs from {near:.3g} to "
                f"{far:.3g} mm, which is too {'near' if is_small else 'far'} for an airway. "
                f"Which unit is it in? State it, as in 0.1mm or 100mm/65535, with --depth-unit or "
                f"in a file {UNIT_FILE} in the recording's folder"
            )
