"""Registers a tracker's world to the CT from the video's poses, and says when to trust it.

Any tracker fits one pose. So each of the video's poses is also predicted from an anchor some way
back, as a bridge would be, and the tracker is trusted once such trials have passed over a distance.
"""

from collections import deque
from dataclasses import replace

import numpy as np

from mde_core.localization.anchor import TRACKER_NOISE, Anchor
from mde_core.localization.setup_errors import SetupErrors
from mde_core.localization.tracker_stream import TrackerPose
from mde_core.utils.arrays import Array, length
from mde_core.utils.units import MM
from mde_core.view.localization import TrackerState

# An anchor is kept after each such shift or turn, and a trial spans this many of them.
STEP = np.array([2.5 * MM, np.radians(6.0)])
TRIAL_STEPS = 8
GATE = 28.0  # A chi-square in six dimensions, which chance exceeds once in 10,000 times.
LONGEST_CONFLICT = 0.6  # In seconds of tracked video. A cough passes sooner.
LONGEST_STEP = 0.15  # The most seconds that one frame adds to a conflict.
# The way over which trials must pass. It doubles with each failure, until the longest has passed.
SHORTEST_PROOF, LONGEST_PROOF = 10 * MM, 160 * MM
OTHER_UNIT = 2.0  # The ratio of lengths that no bend or bump explains.

UNPROVEN = "the scope has not yet moved far enough while the video was tracked"
CONFLICT = "its pose is not the video's"
BROKEN = "its pose has jumped or paused since the video was last tracked"
MISMATCH = (
    "its motion has not matched the video's; unless the patient or the field generator was moved, "
    "check its axes, the hand-eye transform and the video delay"
)


class TrackerRegistration:
    """The registration of one world."""

    def __init__(self) -> None:
        self.errors = SetupErrors()
        self._anchor: Anchor | None = None  # At the last pose on which both agreed.
        self._history: deque[Anchor] = deque(maxlen=TRIAL_STEPS)
        self._proven, self._proof = 0.0, SHORTEST_PROOF
        self._conflict: float | None = None  # For how many seconds the two have disagreed.
        self._failure = ""
        self._observed_at = -np.inf

    def status(self, tracked: TrackerPose) -> tuple[TrackerState, str]:
        """Return the state, and why this pose of the tracker must not be used, or "" if it may."""
        if fault := self.errors.fault() or self._failure:
            return "disagrees", fault
        if self._anchor is None or self._proven < self._proof:
            return "registering", UNPROVEN
        if self._conflict is not None:
            return "registering", CONFLICT
        if tracked.run != self._anchor.tracked.run:
            return "registering", BROKEN
        return "registered", ""

    def contradicts(self, tracked: TrackerPose) -> bool:
        """Whether it has just left the video's pose, and nothing shows which of them is wrong."""
        is_unbroken = self._anchor is not None and tracked.run == self._anchor.tracked.run
        return is_unbroken and self.status(tracked)[1] == CONFLICT

    def predicted(self, tracked: TrackerPose) -> Anchor | None:
        """Return where the tracker puts the camera in the CT, or None unless it is registered."""
        if self._anchor is None or self.status(tracked)[0] != "registered":
            return None
        carried = self._anchor.carried(tracked)
        added = self.errors.covariance(self._anchor, carried) + np.diag(TRACKER_NOISE**2)
        return replace(carried, covariance=carried.covariance + added)

    def observe(self, tracked: TrackerPose, pose: Array, covariance: Array) -> None:
        """Take the video's own 4 x 4 pose of a frame, with its covariance."""
        elapsed, self._observed_at = tracked.seconds - self._observed_at, tracked.seconds
        seen = Anchor(tracked, pose, covariance + np.diag(TRACKER_NOISE**2))
        if self._anchor is None:
            self._start(seen)
        elif self._predicts(self._anchor, seen) and self._predicts(self._history[0], seen):
            self._anchor = self._anchor.carried(tracked).corrected(pose, covariance, elapsed)
            self._conflict = None
            self._learn(self._anchor, seen)
        else:
            self._conflict = (self._conflict or 0) + min(elapsed, LONGEST_STEP)
            if self._conflict > LONGEST_CONFLICT:
                self._failure = _mismatch(self._history[0], seen)
                self._proof = min(2 * self._proof, LONGEST_PROOF)
                self._start(seen)

    def _start(self, anchor: Anchor) -> None:
        self._anchor, self._proven, self._conflict = anchor, 0.0, None
        self._history.clear()
        self._history.append(anchor)

    def _predicts(self, start: Anchor, seen: Anchor) -> bool:
        end = start.carried(seen.tracked)
        # Else a tracker that races ahead would be excused by its own large covariance.
        if length(end.position - start.position) > OTHER_UNIT * (
            length(seen.position - start.position) + TRIAL_STEPS * STEP[0] / 2
        ):
            return False
        miss = end.innovation(seen.pose)
        spread = end.covariance + seen.covariance + self.errors.covariance(start, end)
        return bool(miss @ np.linalg.solve(spread, miss) < GATE)

    def _learn(self, anchor: Anchor, seen: Anchor) -> None:
        """Count a trial that has passed, if the tracker has moved on by a step."""
        first, last = self._history[0], self._history[-1]
        step = length(last.innovation(last.carried(seen.tracked).pose).reshape(2, 3))
        if (step < STEP).all():
            return
        end = first.carried(seen.tracked)
        miss, noise = end.innovation(seen.pose), end.covariance + seen.covariance
        weight = min(float((step / STEP).max()) / TRIAL_STEPS, 1)  # Trials overlap.
        self.errors.update(first, end, miss, noise, weight)
        self._history.append(anchor)
        self._proven += min(step[0], 2 * STEP[0])
        if self._proven >= self._proof:
            self._failure = ""
        if self._proven >= LONGEST_PROOF:
            self._proof = SHORTEST_PROOF


def _mismatch(start: Anchor, seen: Anchor) -> str:
    """Say how the tracker's way since `start` differs from the video's."""
    tracker = length(seen.tracked.motion_since(start.tracked)[:3, 3])
    video = length(seen.position - start.position)
    if tracker > OTHER_UNIT**2 * max(video, TRIAL_STEPS * STEP[0]):
        return "it moves far more than the video does; check its unit"
    if video > OTHER_UNIT**2 * max(tracker, STEP[0] / 2):
        return "it moves far less than the video does; check its unit, and that it is not stuck"
    return MISMATCH
