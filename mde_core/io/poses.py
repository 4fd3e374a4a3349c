"""Camera poses as TUM rows: seconds, camera-to-world metres, quaternion xyzw."""

import re
from array import array
from dataclasses import dataclass
from math import isfinite, isnan
from pathlib import Path

import numpy as np
from tqdm import tqdm

from mde_core.arrays import Array, length
from mde_core.errors import InputError
from mde_core.files.text import read_text
from mde_core.pose.tracking import is_pose

COLUMNS = "time tx ty tz qx qy qz qw"


@dataclass(frozen=True)
class Poses:
    times: Array
    positions: Array
    quaternions: Array

    def __len__(self) -> int:
        return len(self.times)


def read_poses(path: Path, dropouts: bool = False) -> Poses:
    """With `dropouts`, a pose may be NaN or zeros, as when a tracker loses its sensor."""
    rows, lines = array("d"), read_text(path).splitlines()
    for number, line in enumerate(tqdm(lines, "read the poses", delay=2, leave=False), start=1):
        text, _, comment = line.replace('"', "").partition("#")
        # Where semicolons or blanks alone part eight fields, a comma is a decimal comma.
        fields = [field.strip(",").replace(",", ".") for field in re.findall(r"[^\s;]+", text)]
        if len(fields) != 8:
            fields = re.findall(r"[^\s;,]+", text)
        try:
            if not rows and not any(re.match(r"[-+.]?\d", field) for field in fields):
                _check_header(fields or re.findall(r"[^\s;,]+", comment))
            elif fields:
                rows.extend(_parse_row(fields, dropouts))
        except ValueError as error:
            raise InputError(f"{path}, line {number}: {error}") from error
    if not rows:
        raise InputError(f"{path}: no poses; expected rows of `{COLUMNS}`")
    table = np.array(rows).reshape(-1, 8)
    return Poses(table[:, 0], table[:, 1:4], table[:, 4:] / length(table[:, 4:])[:, None])


def _check_header(names: list[str]) -> None:
    """Columns in another order would read without error, as other poses."""
    axes = [re.sub(r"[\[(].*", "", name).lower()[-1:] for name in names]
    named = "".join(axis for axis in axes if axis in "xyzw")
    if len(names) == 8 and len(named) >= 7 and "".join(axes[1:]) != "xyzxyzw":
        raise ValueError(f"the columns must be `{COLUMNS}`, not `{' '.join(names)}`")


def _parse_row(fields: list[str], dropouts: bool) -> list[float]:
    if len(fields) != 8:
        raise ValueError(f"expected 8 numbers (`{COLUMNS}`), found {len(fields)} fields")
    row = [float(field) for field in fields]
    if dropouts and isfinite(row[0]) and (any(map(isnan, row[1:])) or not any(row[4:])):
        return [row[0], *[np.nan] * 7]
    if not all(map(isfinite, row)):
        raise ValueError("a value is not finite")
    if not is_pose(row[1:]):
        raise ValueError(f"the last four numbers are not a unit quaternion; expected `{COLUMNS}`")
    return row


def write_poses(path: Path, poses: Poses) -> None:
    table = np.column_stack([poses.times, poses.positions, poses.quaternions])
    np.savetxt(path, table, fmt="%.9f", header=COLUMNS)
