"""Camera poses: read from a tracker's log of any kind, and written as TUM rows."""

from pathlib import Path

import numpy as np
from tqdm import tqdm

from mde_core.geometry.pose import NO_VALUE, ROTATION_TOLERANCE
from mde_core.geometry.trajectory import Trajectory
from mde_core.io.trajectories.header import NAME_THEM
from mde_core.io.trajectories.log import Log, LogError, poses_of_matrices
from mde_core.io.trajectories.options import (
    ASSUMED_RATE,
    LENGTH_UNITS,
    TIME_UNITS,
    PoseLogOptions,
    infer_length_unit,
    infer_time_unit,
)
from mde_core.io.trajectories.plausibility import placeholders, seems_w_first
from mde_core.io.trajectories.plus import PLUS_SUFFIXES, read_plus
from mde_core.io.trajectories.table import TUM_COLUMNS, read_table
from mde_core.utils.arrays import Array, length
from mde_core.utils.errors import InputError
from mde_core.utils.files.text import read_text


def read_poses(
    path: Path, dropouts: bool = False, options: PoseLogOptions | None = None
) -> Trajectory:
    """Read a pose log of any kind, in metres and seconds.

    With `dropouts`, a row in which the tracker had lost its sensor is NaN, and no error.
    """
    options = options or PoseLogOptions()
    try:
        if path.suffix.lower() in PLUS_SUFFIXES:
            log = read_plus(path, options.tool)
        else:
            lines = tqdm(read_text(path).splitlines(), "read the poses", delay=2, leave=False)
            log = read_table(lines, options)
        poses = _poses(log, dropouts)
        if log.is_order_assumed and seems_w_first(poses):
            raise LogError(f"by the way that it moves, its quaternions start with w; {NAME_THEM}")
        if dropouts:
            poses[placeholders(poses)] = np.nan
        return _in_metres_and_seconds(log, poses, options)
    except LogError as error:
        raise InputError(
            f"{path}{f', line {error.line}' if error.line else ''}: {error}"
        ) from error
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


def _poses(log: Log, dropouts: bool) -> Array:
    """Each row's position, in the log's unit, and its quaternion."""
    is_matrix = log.values.shape[1] > 7
    rotation = log.values[:, :3] if is_matrix else log.values[:, 3:]
    seen = (np.abs(log.values) < NO_VALUE).all(axis=1) & rotation.any(axis=1)
    if not (seen.all() or dropouts):
        raise LogError("a value is missing or not finite", int(log.lines[np.argmin(seen)]))
    if not seen.any():
        raise LogError("no poses; every row is a dropout")
    poses = np.full((len(log.values), 7), np.nan)
    values = log.values[seen]
    poses[seen] = poses_of_matrices(values, log.lines[seen]) if is_matrix else values
    norms = length(poses[:, 3:])
    if (wrong := np.abs(norms - 1) > ROTATION_TOLERANCE).any():
        problem = f"the rotation is not a unit quaternion; if they differ from `{TUM_COLUMNS}`, "
        raise LogError(problem + NAME_THEM, int(log.lines[np.argmax(wrong)]))
    poses[:, 3:] /= norms[:, None]
    return poses


def _in_metres_and_seconds(log: Log, poses: Array, options: PoseLogOptions) -> Trajectory:
    rows, seen = np.arange(len(poses)), np.isfinite(poses[:, 0])
    times = np.full(len(rows), np.nan) if log.times is None else log.times
    known = np.abs(times) < NO_VALUE
    is_timed = bool(known.any()) and (len(rows) == 1 or np.ptp(times[known]) > 0)
    if is_timed:
        unit = options.time_unit or log.time_unit or infer_time_unit(times[known])
        seconds = _filled(times * TIME_UNITS[unit], known)
    else:
        seconds = rows / ASSUMED_RATE
    unit = options.unit or log.unit or infer_length_unit(poses[seen, :3], seconds[seen])
    positions = poses[:, :3] * LENGTH_UNITS[unit]
    return Trajectory(seconds, positions, poses[:, 3:], log.parent_frame, is_timed=bool(is_timed))


def _filled(times: Array, known: Array) -> Array:
    """A row that has lost its time gets the one that its neighbours imply."""
    if known.all():
        return times
    rows, given = np.arange(len(times)), np.flatnonzero(known)
    period = np.median(np.diff(times[given]) / np.diff(given))
    return np.asarray(
        np.interp(rows, given, times[given]) + period * (rows - rows.clip(given[0], given[-1]))
    )


def write_poses(path: Path, poses: Trajectory) -> None:
    table = np.column_stack([poses.times, poses.positions, poses.quaternions])
    np.savetxt(path, table, fmt="%.9f", header=TUM_COLUMNS)
