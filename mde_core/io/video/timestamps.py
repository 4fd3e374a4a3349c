"""Numbers a video's frames by their timestamps, so that a lost frame leaves a hole."""

from dataclasses import dataclass

import numpy as np

from mde_core.utils.arrays import Array

JITTER = 0.3  # Of a period: how far a step between frames may be from a whole number of periods.
MOST_IRREGULAR = 0.25  # With a larger share of steps off the grid, the rate is variable.
STEADY_RUN = 8  # So many like steps in a row are another rate, and no loss.
LONGEST_LOSS = 60.0  # Seconds. A longer gap is a pause in the recording, or a jump of its clock.
LONGEST_REORDER = 20  # Periods by which a frame may be shown before one that was decoded earlier.


@dataclass(frozen=True)
class FrameTimes:
    """One entry for each frame that the file has a trace of, in the order of showing."""

    packets: Array  # Each frame's place in the order of decoding.
    numbers: Array
    seconds: Array  # From the first frame.
    restarts: frozenset[int]  # The numbers of the frames at which the file's clock starts again.
    period: float

    @classmethod
    def of(cls, stamps: Array, keyframes: Array, stated_period: float) -> "FrameTimes":
        """Build it from the packets' timestamps in seconds, in the order of decoding."""
        period = _usual_step(np.diff(np.sort(stamps)), stated_period)
        stamps = _without_wild(stamps, LONGEST_REORDER * period)
        epochs = _clock_epochs(stamps, keyframes, period)
        packets = np.lexsort((stamps, epochs))
        steps, is_restart = np.diff(stamps[packets]), np.diff(epochs[packets]) > 0
        period = _usual_step(steps[~is_restart], stated_period)
        steps[is_restart] = period
        numbers = np.cumsum([0, *_frames_in(steps, period)])
        restarts = frozenset(numbers[1:][is_restart].tolist())
        return cls(packets, numbers, np.cumsum([0.0, *steps]), restarts, period)


def _usual_step(steps: Array, stated: float) -> float:
    steps = np.sort(steps[steps > 0])
    if not steps.size:
        return stated
    # The mean undoes the rounding of a coarse clock, such as Matroska's milliseconds.
    usual = steps[(len(steps) - 1) // 2]
    return float(steps[abs(steps / usual - 1) < JITTER].mean())


def _without_wild(stamps: Array, reach: float) -> Array:
    """Put a stamp that lies far from both its neighbours, which lie together, between them."""
    before, own, after = stamps[:-2], stamps[1:-1], stamps[2:]
    is_wild = np.minimum(abs(own - before), abs(own - after)) > reach + abs(after - before)
    mended = stamps.copy()
    mended[1:-1][is_wild] = ((before + after) / 2)[is_wild]
    return mended


def _clock_epochs(stamps: Array, keyframes: Array, period: float) -> Array:
    """Count the times that the clock has started again, as it does where files were joined."""
    epochs, epoch, latest = np.zeros(len(stamps), int), 0, -np.inf
    # A keyframe is later than all before it, but a camera of keyframes alone may repeat a stamp.
    slack = np.where(keyframes, 1.5 if keyframes.all() else -0.01, LONGEST_REORDER) * period
    for index, (stamp, allowed) in enumerate(zip(stamps.tolist(), slack.tolist(), strict=True)):
        if stamp < latest - allowed:
            epoch, latest = epoch + 1, stamp
        epochs[index], latest = epoch, max(latest, stamp)
    return epochs


def _frames_in(steps: Array, period: float) -> Array:
    """Return how many frames each step advances by, which is over one where some are lost."""
    periods = steps / period
    frames = np.maximum(np.rint(periods), 1).astype(int)
    if not steps.size or (abs(periods - frames) > JITTER).mean() > MOST_IRREGULAR:
        return np.ones_like(frames)
    # A frame that was stamped late is followed by short steps, which make up for it.
    shortfall = np.where(periods < 1 - JITTER, 1 - periods, 0)
    credit = 0.0
    for index in np.flatnonzero((frames > 1) | (shortfall > 0))[::-1]:
        if frames[index] > 1:
            earlier = shortfall[index - 1] if index else 0
            frames[index], credit = max(round(periods[index] - credit - earlier), 1), 0.0
        elif index and (frames[index - 1] > 1 or shortfall[index - 1]):
            credit += shortfall[index]
        else:
            credit = 0.0
    edges = np.flatnonzero(np.diff(frames, prepend=0, append=0))
    runs = np.repeat(np.diff(edges), np.diff(edges))
    return np.where((runs >= STEADY_RUN) | (steps > LONGEST_LOSS), 1, frames)
