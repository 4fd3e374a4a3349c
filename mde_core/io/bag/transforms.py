"""Replays a bag's /tf and /tf_static into the tree that the node uses."""

import heapq
from collections.abc import Iterator
from typing import NamedTuple

from mde_core.geometry.clock import LEAP
from mde_core.geometry.pose import StampedPose, Tracking
from mde_core.geometry.pose_buffer import HandEye
from mde_core.geometry.transform_tree import TransformTree, frame_id
from mde_core.io.bag.files import Topic
from mde_core.io.bag.reader import Bag
from mde_core.io.messages.poses import decode_pose
from mde_core.io.trajectories.feeds import LATEST_POSE
from mde_core.utils.errors import InputError
from mde_core.utils.units import NANOSECONDS


class _Logged(NamedTuple):
    seconds: float  # When the recorder got the transform.
    transform: StampedPose
    is_static: bool


class RecordedTransforms:
    """One pass over a TF topic and the static one beside it.

    A frame gets all that was logged before it, as it did live. Unlike the node, this also looks
    ahead for transforms that came late, and a static link also serves the frames before it.
    """

    def __init__(
        self, bag: Bag, topic: Topic, pose_frame: str, world_frame: str, hand_eye: HandEye
    ) -> None:
        self._tree, self._delay = TransformTree(pose_frame, world_frame, hand_eye), hand_eye.delay
        static = list(_transforms(bag, Topic(f"{topic.name}_static", topic.type), True))
        for each in reversed(static):
            self._tree.insert(each.transform, is_static=True)
        moving = _transforms(bag, topic, False)
        self._rest = heapq.merge(static, moving, key=lambda each: each.seconds)
        self._next = next(self._rest, None)

    def require_chain(self) -> None:
        """Read on until the two frames are connected, and raise if they never are."""
        while self._next and self._tree.problem():
            self._take(self._next)
        if problem := self._tree.problem():
            raise InputError(problem)

    def at(self, stamp: float, logged: float, restarts: bool) -> Tracking:
        """Return the camera's tracking for the frame that has this stamp and was logged then.

        `restarts` says that the frame begins a new clock epoch.
        """
        # Until the new epoch's transforms are in, the old one's seem to reach the frame.
        until = logged + LATEST_POSE * restarts
        while (upcoming := self._next) and (
            upcoming.seconds <= until or self._is_awaited(upcoming, stamp, logged)
        ):
            self._take(upcoming)
        return self._tree.at(stamp)

    def _is_awaited(self, upcoming: _Logged, stamp: float, logged: float) -> bool:
        """Whether a link has yet to reach the frame, and reading on harms no later frame."""
        if not (links := self._tree.moving_links()):
            return upcoming.seconds <= logged + LATEST_POSE
        if all(poses.reaches(stamp) for poses in links.values()):
            return False
        poses, seconds = links.get(frame_id(upcoming.transform.child_frame)), stamp - self._delay
        if poses is None or upcoming.is_static:
            return True
        return min(poses.newest, seconds) - LEAP <= upcoming.transform.seconds <= seconds + LEAP

    def _take(self, logged: _Logged) -> None:
        self._tree.insert(logged.transform, logged.is_static)
        self._next = next(self._rest, None)


def _transforms(bag: Bag, topic: Topic, is_static: bool) -> Iterator[_Logged]:
    for message in bag.messages(topic):
        try:
            transforms = message.read().transforms
        except InputError as error:
            bag.warn(f"on {topic.name}, {error}; such messages are unused")
            continue
        for each in transforms:
            yield _Logged(message.logged / NANOSECONDS, decode_pose(each), is_static)
