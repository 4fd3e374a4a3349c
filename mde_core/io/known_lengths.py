"""Reads a table of known lengths: pairs of pixels with their distance, and bores' diameters."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

from mde_core.geometry.measuring import Pixel
from mde_core.io.trajectories.cells import header_names, number, split_cells, without_comment
from mde_core.io.trajectories.header import unit_named
from mde_core.io.trajectories.options import LENGTH_UNITS
from mde_core.utils.errors import InputError
from mde_core.utils.files.images import IMAGE_SUFFIXES
from mde_core.utils.files.text import read_text
from mde_core.utils.units import MM

HEADER = "frame, x1, y1, x2, y2, distance_mm"
LARGEST_FILE, MOST_ROWS = 1e6, 1000
SHORTEST, LONGEST = 0.2 * MM, 200 * MM
EVERY_FRAME = "all"
# Each column's names, in lower case, without their unit and with no separators.
_COLUMNS = {
    "last_frame": "(last|end)(frame|image)",
    "frame": "(first|start)?(frame|image|file)(no|nr|number|name|id|index)?",
    "x1": "[xu]1?",
    "y1": "[yv]1?",
    "x2": "[xu]2",
    "y2": "[yv]2",
    "distance": "(true|known)?(distance|length)",
    "diameter": "(true|known)?(bore|(bore|inner)?diameter)",
    "name": "name|label",
}
_WITH_UNIT = re.compile(r"(.*\d)\s*([^\W\d]+)")
_THOUSANDS = re.compile(r"[1-9][.,]\d{3}")


@dataclass(frozen=True)
class KnownLength:
    """One row. A distance has two pixels, and a diameter has none or one on the bore's wall."""

    line: int
    name: str
    frame: str  # As `frame_key` gives it, or `EVERY_FRAME`.
    last_frame: str  # The length holds on each frame up to this one.
    pixels: tuple[Pixel, ...]
    metres: float

    @property
    def kind(self) -> str:
        return "distance" if len(self.pixels) == 2 else "diameter"


def frame_key(name: str) -> str:
    """Return a frame's name without the leading zeros that a spreadsheet drops."""
    return re.sub(r"^0*(\d+)([.,]0+)?$", r"\1", name)


def read_known_lengths(path: Path) -> list[KnownLength]:
    """Read the rows below the header. Titles above it, and other columns, are ignored."""
    columns: dict[str, tuple[int, str | None]] = {}
    rows, header = [], []
    for line, text in enumerate(read_text(path, LARGEST_FILE).splitlines(), start=1):
        try:
            if not columns:
                columns = _columns(header := header_names(text))
            elif (cells := split_cells(without_comment(text))) and header_names(text) != header:
                if len(cells) > len(header):
                    raise ValueError(f"the header has {len(header)} cells, and this {len(cells)}")
                rows.append(_row(line, cells, columns))
        except ValueError as error:
            raise InputError(f"{path}, line {line}: {error}") from error
    if not columns:
        raise InputError(f"{path}: expected the header `{HEADER}`, or `frame, diameter_mm`")
    if not 0 < len(rows) <= MOST_ROWS:
        raise InputError(f"{path}: expected 1 to {MOST_ROWS} rows, found {len(rows)}")
    return rows


def _columns(names: list[str]) -> dict[str, tuple[int, str | None]]:
    """Return each known column's index and unit, or nothing if the line is no header."""
    found = []
    for index, name in enumerate(names):
        words = re.findall(r"[^\W_]+", name.lower())
        has_unit = len(words) > 1 and (unit_named(words[-1]) or words[-1] in ("px", "pixels"))
        stem = "".join(words[:-1]).removesuffix("in") if has_unit else "".join(words)
        unit = (unit_named(words[-1]) or "px") if has_unit else None
        found += [(key, (index, unit)) for key, it in _COLUMNS.items() if re.fullmatch(it, stem)]
    keys = [key for key, _ in found]
    is_title = len(set(keys)) < 2 and not any(unit for _, (_, unit) in found)
    if is_title or not {"distance", "diameter"} & set(keys):
        return {}
    if twice := [key for key in keys if keys.count(key) > 1]:
        raise ValueError(f"two columns could be {twice[0]}; rename one")
    return dict(found)


def _row(line: int, cells: list[str], columns: dict[str, tuple[int, str | None]]) -> KnownLength:
    given = {
        key: cells[index].lstrip("'")
        for key, (index, _) in columns.items()
        if index < len(cells) and cells[index].strip("-")
    }
    kinds = [key for key in ("distance", "diameter") if key in given]
    if len(kinds) != 1:
        raise ValueError(f"give either a distance or a diameter; its cells read {cells!r:.120}")
    (kind,) = kinds
    axes = [key for key in ("x1", "y1", "x2", "y2") if key in given]
    if kind == "distance" and len(axes) != 4:
        raise ValueError("a distance needs two pixels: x1, y1, x2 and y2")
    if kind == "diameter" and axes not in ([], ["x1", "y1"]):
        raise ValueError("a diameter takes no pixel, or one on the bore's wall as x1 and y1")
    values = [_coordinate(given[key], columns[key][1]) for key in axes]
    pixels = tuple(zip(values[::2], values[1::2], strict=True))
    if len(set(pixels)) < len(pixels):
        raise ValueError("the two pixels are the same")
    if "frame" in columns and "frame" not in given:
        raise ValueError(f"give the frame's name or number, or `{EVERY_FRAME}`")
    first = _frame(given.get("frame", EVERY_FRAME))
    last = _frame(given["last_frame"]) if "last_frame" in given else first
    metres = _length(given[kind], columns[kind][1], kind)
    return KnownLength(line, given.get("name", ""), first, last, pixels, metres)


def _frame(cell: str) -> str:
    path = Path(cell)
    name = path.stem if path.suffix.lower() in IMAGE_SUFFIXES else cell
    return EVERY_FRAME if name.lower() == EVERY_FRAME else frame_key(name)


def _coordinate(cell: str, unit: str | None) -> float:
    if unit not in (None, "px"):
        raise ValueError(f"x and y must be in pixels, not {unit}")
    if _THOUSANDS.fullmatch(cell):
        raise ValueError(f"the pixel {cell} may have a thousands separator; write it without one")
    if not math.isfinite(value := number(cell)):
        raise ValueError(f"{cell[:40]!r} is not a pixel")
    return value


def _length(cell: str, unit: str | None, kind: str) -> float:
    if match := _WITH_UNIT.fullmatch(cell):
        cell, unit = match[1], unit_named(match[2]) or match[2]
    if unit not in LENGTH_UNITS:
        raise ValueError(f"the {kind} needs a unit of length; call its column {kind}_mm")
    metres = number(cell) * LENGTH_UNITS[unit]
    if not SHORTEST <= metres <= LONGEST:
        raise ValueError(
            f"the {kind} must be {SHORTEST / MM:g} to {LONGEST / MM:g} mm, not {cell} {unit}"
        )
    return metres
