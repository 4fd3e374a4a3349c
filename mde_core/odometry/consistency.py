"""Decides whether a tracker's poses describe the motion that the video shows, and if not, why."""

import math

import numpy as np

from mde_core.geometry.pose import JUMP, angle, distance, relative
from mde_core.odometry.odometry import Node, Step
from mde_core.utils.units import MM

SMALLEST_FACTOR, LARGEST_FACTOR = 0.25, 4.0
# The least motion that shows a direction: in the poses, and in median ranges in the pictures.
LEAST_WAY, LEAST_VISUAL_WAY = 0.7 * MM, 0.03
FULL_WAY, FULL_TURN = 0.3, 0.3  # A stretch is judged for good after so many ranges, or radians.
NOISE, BREATHING, BREATHING_SPEED = 0.9 * MM, 5 * MM, 3 * MM
SIDEWAYS_SHARE, TURN_NOISE, TURN_SHARE = 0.3, np.radians(4.0), 0.35
MIN_COSINE = 0.8
# Wrong poses agree with the pictures now and then by chance, and right ones disagree in a cough.
MEMORY, MIN_AGREEMENT = 0.82, 0.2

NOT_MOVED = "the camera has not moved far enough"
JUMPED = f"the pose jumped by over {JUMP / MM:.0f} mm; is it in metres?"
TOO_FAR = "the poses move over 4 times as far as the pictures show; are they in metres?"
TOO_SHORT = "the poses move under a quarter as far as the pictures show; check their unit"
_ADVICE = "check the hand-eye transform, the video delay and the direction of the transform"
WRONG_WAY = f"the poses move in another direction than the pictures; {_ADVICE}"
WRONG_TURN = f"the poses turn otherwise than the pictures; {_ADVICE}"


class ConsistencyCheck:
    """Compares the two motions over one stretch of the way after another."""

    def __init__(self) -> None:
        self._start: Node | None = None
        self._agreement: float | None = None  # From -1 to 1, once a stretch has been judged.
        self._is_promising = False  # The first stretch agrees so far.
        self._fault = NOT_MOVED

    @property
    def problem(self) -> str:
        """Why the poses cannot be used, or nothing if they can."""
        agrees = self._is_promising if self._agreement is None else self._agreement > MIN_AGREEMENT
        return "" if agrees else self._fault

    @property
    def is_refuted(self) -> bool:
        return self._agreement is not None and self._agreement < 0

    def restart(self, start: Node | None = None) -> None:
        """Begin a new stretch, as after a gap in the odometry."""
        self._start = start if start and start.guess is not None else None

    def update(self, step: Step) -> None:
        """Take a step whose frame has a pose."""
        start, frame = self._start, step.frame
        if start is None:
            self._start = frame
            return
        verdict, is_final = _judge(start, frame)
        if is_final:
            self._start = frame
        if verdict is None:
            return
        self._is_promising = not verdict
        if is_final:
            self.count(verdict)

    def count(self, fault: str) -> None:
        """Count a stretch with this fault, or with none."""
        self._fault, vote = fault or self._fault, -1.0 if fault else 1.0
        earlier = vote / 2 if self._agreement is None else self._agreement
        self._agreement = MEMORY * earlier + (1 - MEMORY) * vote


def _judge(start: Node, frame: Node) -> tuple[str | None, bool]:
    """Return a stretch's fault, "" for none or None for no evidence, and if it is complete."""
    assert start.guess is not None
    assert frame.guess is not None
    turn, way = relative(frame.guess, start.guess)
    seen_turn, seen = relative(frame.pose, start.pose)
    seen = seen * math.exp(-start.log_scale_drift)
    length, seen_length = distance(frame.guess, start.guess), math.hypot(*seen)
    ranges, turned = seen_length / start.pyramid.median_range, max(angle(turn), angle(seen_turn))
    slack = NOISE + min(BREATHING, BREATHING_SPEED * abs(frame.seconds - start.seconds))
    is_final = ranges > FULL_WAY or turned > FULL_TURN
    if length > LARGEST_FACTOR * 1.5 * seen_length + 2 * slack:
        return TOO_FAR, True
    if angle(turn @ seen_turn.T) > TURN_NOISE + TURN_SHARE * turned:
        return WRONG_TURN, True
    if ranges < LEAST_VISUAL_WAY:
        return None, is_final
    along = float(way @ seen) / seen_length
    sideways = math.sqrt(max(length**2 - max(along, 0) ** 2, 0))
    if sideways > slack + SIDEWAYS_SHARE * length:
        return WRONG_WAY, is_final
    if ranges > FULL_WAY and length < SMALLEST_FACTOR * seen_length:
        return TOO_SHORT, True
    if length < LEAST_WAY or along < MIN_COSINE * length:
        return None, is_final
    return TOO_FAR if along > LARGEST_FACTOR * seen_length + NOISE else "", is_final
