"""Finds each frame's pose in a log: by time where the two share a clock, and otherwise by row."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mde_core.geometry.clock import LEAP, LONGEST_SWAP, mark_stamps, wild_stamps
from mde_core.geometry.pose import StampedPose
from mde_core.geometry.trajectory import LONGEST_GAP, Trajectory
from mde_core.io.trajectories.options import ASSUMED_RATE, usual_step
from mde_core.utils.arrays import Array
from mde_core.utils.errors import InputError

JITTER, DRIFT = 0.05, 0.002  # How far two clocks may differ: in seconds, and as a share.
_BY_ROW = "--pose-match row if row i is frame i's"
_FROM_START = "--pose-match start if the log starts with the first frame"


@dataclass(frozen=True)
class Timeline:
    """An input's frames, by their numbers. Those that were lost keep theirs."""

    count: int
    times: Array | None = None  # Seconds, for each number. Plain images have none.
    lost: Sequence[int] = ()
    is_stamped: bool = False  # Whether the times are a clock's, as in a bag, and not a video's.


class PoseMatcher:
    """Puts an input's frames on a trajectory's clock. Frames may be asked for in any order."""

    def __init__(self, poses: Trajectory, frames: Timeline, match: str | None = None) -> None:
        """`match` is the value of --pose-match. Without one, it is inferred from the times."""
        times = poses.times if poses.is_timed else None
        own = frames.times if frames.times is not None and np.ptp(frames.times) > 0 else None
        if frames.count == 1:
            own = frames.times
        numbers = _numbers_of_rows(len(poses), frames)
        if numbers is not None and own is not None and not match and _are_frame_numbers(times):
            times = None
        self._counts = f"there are {len(poses)} poses for {frames.count} frames"
        self._poses, self._rows = poses, np.full(frames.count, -1)
        if times is None or own is None:
            lacking = "the frames have" if own is None else "the log has"
            if match not in (None, "row"):
                raise InputError(f"{lacking} no times, so --pose-match can only be row")
            if numbers is None:
                raise InputError(f"{self._counts}; {lacking} no times, so give one pose for each")
            match = "row"
        if times is None:
            assert numbers is not None
            times = numbers / ASSUMED_RATE if own is None else _elapsed(own)[numbers]
        wild = wild_stamps(times)
        usable = np.isfinite(poses.positions[:, 0]) & ~wild
        self._usable = _in_order(replace(poses, times=times).select(usable))
        times = np.interp(np.arange(len(times)), np.flatnonzero(~wild), times[~wild])
        if match is None:
            assert own is not None
            match = _infer_match(times, own, numbers, frames.is_stamped)
        if match != "row":
            assert own is not None
            self.seconds = self._by_time(times, own, from_start=match == "start")
        elif numbers is None:
            raise InputError(f"{self._counts}, so they cannot be matched by row")
        else:
            self._rows[numbers] = np.arange(len(poses))
            self.seconds = np.interp(np.arange(frames.count), numbers, times)

    def pose(self, number: int, delay: float = 0.0, extrapolate: bool = True) -> StampedPose | None:
        """Return the pose that a frame shows, which is `delay` seconds before the frame's time."""
        seconds, row = float(self.seconds[number]), self._rows[number]
        if row >= 0 and not delay and (own := self._poses[row]).is_valid:
            return replace(own, seconds=seconds)
        return self._usable.at(seconds - delay, extrapolate)

    def _by_time(self, times: Array, own: Array, from_start: bool) -> Array:
        """The frames' times on the log's clock."""
        sound, first, last = own[~wild_stamps(own)], times.min(), times.max()
        if not from_start and (last < sound.min() or first > sound.max()):
            raise InputError(
                f"{self._counts}, from {first:.3f} to {last:.3f} s, but the frames start at "
                f"{sound[0]:.3f} s; give {_FROM_START}"
            )
        if len(times) > 1 and (step := usual_step(times)) > max(LONGEST_GAP, 1.5 * usual_step(own)):
            raise InputError(
                f"its rows are {step:g} s apart, which is too far to interpolate; give "
                f"--pose-time-unit if its times are not seconds, or {_BY_ROW}"
            )
        return np.asarray(own - sound[0] + first) if from_start else own


def _numbers_of_rows(rows: int, frames: Timeline) -> Array | None:
    """Each row's frame, if the counts allow it. A dropped frame may have a row, or not."""
    numbers = np.arange(frames.count)
    if rows != frames.count:
        numbers = np.setdiff1d(numbers, frames.lost)
    return numbers if len(numbers) == rows else None


def _are_frame_numbers(times: Array | None) -> bool:
    if times is None or len(times) < 2:
        return False
    return bool(times[0] in (0, 1) and usual_step(times) == 1 and (times % 1 == 0).all())


def _infer_match(times: Array, own: Array, numbers: Array | None, is_stamped: bool) -> str:
    """Rows stand for frames only where the clocks differ, and still keep the same pace."""
    sound = own[~wild_stamps(own)]
    if numbers is None or abs(times[0] - sound[0]) <= LEAP:
        return "time"
    elapsed, logged = _elapsed(own)[numbers], _elapsed(times)
    elapsed -= elapsed[0]
    strays = np.abs(logged - elapsed) > max(JITTER, 0.9 * usual_step(own)) + DRIFT * elapsed
    if times.min() <= sound.max() and sound.min() <= times.max():
        if is_stamped or strays.any():
            return "time"
        raise InputError(
            f"it has a row for each frame, but starts at {times[0]:.3f} s; give {_BY_ROW}, or "
            "--pose-match time if its times are the video's"
        )
    if strays.any():
        row = np.argmax(strays)
        raise InputError(
            f"it has a row for each frame, but frame {numbers[row]} comes {elapsed[row]:.3f} s "
            f"after the first, and its row {logged[row]:.3f} s; give {_BY_ROW}, or {_FROM_START}"
        )
    return "row"


def _elapsed(times: Array) -> Array:
    """Return the seconds since the first. A wild stamp or a new epoch counts as a usual step."""
    wild, restarts = np.array([marks for _, *marks in mark_stamps(times.tolist(), float)]).T
    is_break = restarts[1:] | wild[1:] | wild[:-1]
    return np.concatenate([[0], np.cumsum(np.where(is_break, usual_step(times), np.diff(times)))])


def _in_order(poses: Trajectory) -> Trajectory:
    """Sort by time. Rows may have swapped places, and the log of a looped bag repeats itself."""
    times, values = poses.times, np.column_stack([poses.positions, poses.quaternions])
    _, firsts, places = np.unique(times, return_index=True, return_inverse=True)
    originals = firsts[places]
    is_back = times < np.maximum.accumulate(times) - LONGEST_SWAP
    is_repeat = (originals != np.arange(len(times))) & (values == values[originals]).all(axis=1)
    if (wrong := is_back & ~is_repeat).any():
        raise InputError(
            f"the times must increase from row to row, but go back to {times[wrong][0]:.3f} s"
        )
    return poses.select(firsts)
