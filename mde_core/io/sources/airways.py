"""An examination's `airways.csv`: each frame's true airway, and whether the lens is smeared."""

import csv
from pathlib import Path
from typing import NamedTuple

from mde_core.io.sources.sequence import AIRWAYS
from mde_core.utils.errors import InputError
from mde_core.utils.files.text import read_text

FLAGS = {"0": False, "false": False, "": False, "1": True, "true": True}


class AirwayLabel(NamedTuple):
    airway: str = ""  # Empty where it is unknown, or where two could be meant.
    is_smeared: bool = False


def read_airways(folder: Path) -> dict[int, AirwayLabel]:
    """Return the labels by frame number. A folder without the file has none."""
    if not (path := folder / AIRWAYS).is_file():
        return {}
    lines = read_text(path).lower().splitlines() or [""]
    rows = csv.DictReader(lines, delimiter=max(",;\t", key=lines[0].count), restval="")
    labels = {}
    try:
        rows.fieldnames = [name.strip() for name in rows.fieldnames or ()]
        for row in rows:
            frame, airway, smeared = (row[name].strip() for name in ("frame", "airway", "smeared"))
            if frame or airway or smeared:
                labels[int(frame)] = AirwayLabel(airway.strip("-"), FLAGS[smeared])
    except (KeyError, ValueError, csv.Error) as error:
        raise InputError(
            f"{path}, line {rows.line_num}: expected the columns frame (a number), airway (a name "
            "or -) and smeared (0 or 1)"
        ) from error
    return labels
