"""Finds each frame's pose in a log: by time where the two share a clock, and otherwise by row."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mde_core.geometry.clock import LEAP, LONGEST_SWAP, MOST_LATE, is_wild
from mde_core.geometry.pose_buffer import LONGEST_GAP, pose_at
from mde_core.io.trajectories.units import ASSUMED_RATE, usual_step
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
    """It keeps nothing from frame to frame, so frames may come in any order, or not at all."""

    def __init__(
        self, times: Array | None, poses: Array, frames: Timeline, match: str | None = None
    ) -> None:
        """`poses` holds each row's position and quaternion, or NaN, and `times` its seconds."""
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
        wild = _wild(times)
        usable = np.isfinite(poses[:, 0]) & ~wild
        self._knots = _in_order(times[usable], poses[usable])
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

    def pose(self, number: int, delay: float = 0.0, estimate: bool = True) -> Array | None:
        """The position and quaternion that a frame shows, `delay` seconds before its time."""
        row = self._rows[number]
        if row >= 0 and not delay and np.isfinite(self._poses[row, 0]):
            return np.asarray(self._poses[row])
        return pose_at(*self._knots, self.seconds[number] - delay, estimate)

    def _by_time(self, times: Array, own: Array, from_start: bool) -> Array:
        """The frames' times on the log's clock."""
        sound, first, last = own[~_wild(own)], times.min(), times.max()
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
    sound = own[~_wild(own)]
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
    """Seconds since the first, in which a wild stamp or a loop counts as a usual step."""
    steps, wild = np.diff(times), _wild(times)
    is_break = (steps < -LONGEST_SWAP) | wild[1:] | wild[:-1]
    return np.concatenate([[0], np.cumsum(np.where(is_break, usual_step(times), steps))])


def _wild(times: Array) -> Array:
    wild = np.zeros(len(times), bool)
    if (np.diff(times) < -LONGEST_SWAP).any():
        before, stamps = None, times.tolist()
        for row, seconds in enumerate(stamps):
            wild[row] = is_wild(before, seconds, stamps[row + 1 : row + 1 + MOST_LATE])
            before = before if wild[row] else seconds
    return wild


def _in_order(times: Array, poses: Array) -> tuple[Array, Array]:
    """Rows may have swapped places, and the log of a bag that looped repeats itself."""
    ordered, firsts, places = np.unique(times, return_index=True, return_inverse=True)
    is_back = times < np.maximum.accumulate(times) - LONGEST_SWAP
    is_repeat = (firsts[places] != np.arange(len(times))) & (poses == poses[firsts[places]]).all(1)
    if (wrong := is_back & ~is_repeat).any():
        raise InputError(
            f"the times must increase from row to row, but go back to {times[wrong][0]:.3f} s"
        )
    return ordered, poses[firsts]
