"""Finds the fit of a log to a video, or names the fault that keeps them apart.

Each usual fault is undone in turn. If the log then fits much better, it has that fault.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from mde_core.calibration.hand_eye.board import solve_rotation
from mde_core.calibration.hand_eye.fit import Estimate, Fit, initial_estimate
from mde_core.calibration.hand_eye.motions import CameraMotions, Motions, SensorTrack
from mde_core.calibration.hand_eye.recording import LEAST_MOTION, Recording
from mde_core.calibration.hand_eye.search import directions, search
from mde_core.geometry.pose_buffer import LONGEST_DELAY_MS
from mde_core.geometry.trajectory import Trajectory
from mde_core.utils.arrays import Array
from mde_core.utils.errors import InputError

LONGEST_DELAY = LONGEST_DELAY_MS / 1e3
# The correlation that a long motion needs, and the time constant with which the need falls to it.
LEAST_CORRELATION, CHANCE_SECONDS = 0.7, 10.0
WORTH_REFINING = 0.4
LIKELY = 0.85  # Unrelated motions rarely correlate better, however short they are.
CLEARLY_BETTER = 0.7  # The ratio of what two fits leave unexplained.
LEAST_CHANGE = 0.25  # The deviation of the motions' directions, below which they are steady.


def _inverted(log: Trajectory) -> Trajectory:
    turned = _conjugated(log)
    return replace(turned, positions=-Rotation.from_quat(turned.quaternions).apply(log.positions))


def _conjugated(log: Trajectory) -> Trajectory:
    return replace(log, quaternions=log.quaternions * (-1, -1, -1, 1))


FAULTS: dict[str, Callable[[Trajectory], Trajectory]] = {
    "the transform's direction is reversed: the poses fit only once they are inverted. Give the "
    "sensor's pose in the world, not the world's in the sensor": _inverted,
    "the rotations' direction is reversed: they fit only once they are inverted. Check whether "
    "the matrices are transposed": _conjugated,
    "the poses fit only if their quaternions start with w; give the order with --pose-columns": (
        lambda log: replace(log, quaternions=np.roll(log.quaternions, -1, axis=1))
    ),
    "the poses fit only a mirrored video; turn off its flip, or give right-handed poses": (
        lambda log: replace(log, positions=-log.positions)
    ),
}


@dataclass(frozen=True)
class Match:
    """A fit, and how well the changes of the two motions agree under it."""

    fit: Fit
    correlation: float
    seconds: float  # Of motion that both the video and the log show.

    @property
    def is_convincing(self) -> bool:
        """The shorter the motion, the better an unrelated log may fit it."""
        by_chance = LEAST_CORRELATION + (1 - LEAST_CORRELATION) * math.exp(
            -self.seconds / CHANCE_SECONDS
        )
        return self.seconds >= LEAST_MOTION and self.correlation >= by_chance

    def beats(self, other: "Match | None") -> bool:
        if other is None or not other.is_convincing:
            return self.is_convincing
        return self.is_convincing and 1 - self.correlation < CLEARLY_BETTER * (
            1 - other.correlation
        )


def match(recording: Recording) -> Match:
    """Fit the log as it is, or raise an `InputError` that names why it does not fit."""
    camera = CameraMotions.of(recording.camera)
    found = _best_match(recording, camera, recording.log, LONGEST_DELAY)
    rivals = {
        cause: _best_match(recording, camera, _mended(recording.log, mend), LONGEST_DELAY)
        for cause, mend in FAULTS.items()
    }
    if (anywhere := _best_match(recording, camera, recording.log, math.inf)) and _is_far(anywhere):
        rivals[_another_clock(anywhere.fit.estimate.delay)] = anywhere
    found = None if found and _is_far(found) else found
    better = [
        (each.correlation, cause) for cause, each in rivals.items() if each and each.beats(found)
    ]
    if better:
        raise InputError(max(better)[1])
    if found and found.is_convincing:
        return found
    if found and found.correlation > LIKELY:
        raise InputError(
            f"the poses and the video share {found.seconds:.1f} s of motion, which is too little "
            "to tell whether they belong together; record for longer"
        )
    if _changes(camera, camera.known).std(axis=0).max() < LEAST_CHANGE:
        raise InputError(
            "the camera's motion is too steady to show the delay; stop, back out and steer"
        )
    raise InputError(
        "the poses do not fit the video; they may be from another recording, another tool or "
        "another clock. Otherwise check the calibration and the frame rate, and record for longer"
    )


def _is_far(found: Match) -> bool:
    return abs(found.fit.estimate.delay) > LONGEST_DELAY


def _another_clock(delay: float) -> str:
    return (
        f"the poses are on another clock: they fit the video {abs(delay):.2f} s away, and a delay "
        f"is at most {LONGEST_DELAY:g} s. Add {delay:.2f} s to their times"
    )


def _mended(log: Trajectory, mend: Callable[[Trajectory], Trajectory]) -> Trajectory:
    known = np.isfinite(log.positions[:, 0])
    part, positions, quaternions = (
        mend(log.select(known)),
        log.positions.copy(),
        log.quaternions.copy(),
    )
    positions[known], quaternions[known] = part.positions, part.quaternions
    return replace(log, positions=positions, quaternions=quaternions)


def _best_match(
    recording: Recording, camera: CameraMotions, log: Trajectory, longest_delay: float
) -> Match | None:
    sensor, moving = SensorTrack(log), camera.moving

    def correlation(estimate: Estimate) -> float:
        return _correlation(camera, estimate.predict(camera, sensor))

    guesses = search(camera, sensor, longest_delay)
    if recording.has_board:
        solved = [(delay, solve_rotation(recording.camera, sensor, delay)) for delay, _ in guesses]
        guesses += [(delay, rotation) for delay, rotation in solved if rotation is not None]
    estimates = filter(None, (initial_estimate(moving, sensor, *guess) for guess in guesses))
    best = max(estimates, key=correlation, default=None)
    if best is None or correlation(best) < WORTH_REFINING:
        return None
    if (fit := Fit(moving, sensor, best).refined()) is None:
        return None
    return Match(fit, correlation(fit.estimate), moving.select(fit.used).seconds)


def _correlation(seen: Motions, predicted: Motions) -> float:
    """Any two examinations go in and out, so clear turns must also correlate by themselves."""
    both = np.array([_changes(each, predicted.known) for each in (seen, predicted)])
    turns = both[:, :, 0]
    parts = (both, turns) if turns.std(axis=1).max() > LEAST_CHANGE else (both,)
    return min(
        float(np.sum(a * b) / np.sqrt(np.sum(a * a) * np.sum(b * b) + 1e-12)) for a, b in parts
    )


def _changes(motions: Motions, rows: Array) -> Array:
    vectors = directions(motions)[rows]
    return np.asarray(vectors - vectors.mean(axis=0))
