"""A robot's tree of frames, as on /tf, and the pose of one of its frames in another.

It composes links as tf2 does. Unlike tf2's buffer it never interpolates across a dropout, and it
follows a clock that starts again: each link keeps the rules of a pose topic.
"""

import threading
import time
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mde_core.geometry.pose import StampedPose, Tracking
from mde_core.geometry.pose_buffer import HandEye, PoseBuffer
from mde_core.utils.arrays import Array
from mde_core.utils.errors import InputError

FRAMES_NAMED = 30


def frame_id(name: str) -> str:
    """Return a frame's name as tf2 stores it, without the leading slash of ROS 1."""
    return name.removeprefix("/")


@dataclass(frozen=True, eq=False)
class _Link:
    """A child frame's place in its parent: one pose for all time, or a stream of poses."""

    parent: str
    child: str
    poses: StampedPose | PoseBuffer

    @cached_property
    def _static_matrix(self) -> Array:
        assert isinstance(self.poses, StampedPose)
        return self.poses.matrix

    def matrix(self, stamp: float, wait: float) -> Array | str:
        """Return the 4 x 4 transform from the child to the parent, or why it is unknown."""
        if isinstance(self.poses, StampedPose):
            return self._static_matrix
        if pose := self.poses.pose(stamp, wait) or self.poses.unchanged_pose(stamp):
            return pose.matrix
        why = self.poses.why_missing(stamp) or "it has no transform near the frame's stamp"
        return f"the TF link from {self.parent} to {self.child} is stale: {why}"


@dataclass(frozen=True)
class _Chain:
    """The links from the tracked frame and from the world, up to their nearest common ancestor."""

    world: str
    from_tracked: list[_Link]
    from_world: list[_Link]

    @cached_property
    def moving(self) -> dict[str, PoseBuffer]:
        links = self.from_tracked + self.from_world
        return {each.child: each.poses for each in links if isinstance(each.poses, PoseBuffer)}


class TransformTree:
    """Gives frames the pose of `pose_frame` in `world_frame`, or else in the root of its tree.

    One thread may insert while another asks.
    """

    def __init__(self, pose_frame: str, world_frame: str, hand_eye: HandEye) -> None:
        self._tracked, self._world = frame_id(pose_frame), frame_id(world_frame)
        if self._world and self._tracked == self._world:
            raise InputError(f"the pose frame and the world frame are both {self._world}")
        self._hand_eye, self._lock = hand_eye, threading.Lock()
        _ = hand_eye.matrix  # Loads SciPy now, so that the first frame does not wait for it.
        self._links: dict[str, _Link] = {}  # By child, since a frame has one parent.
        self._found: _Chain | str | None = None  # None after the tree has changed.

    def insert(self, transform: StampedPose, is_static: bool = False) -> None:
        """Take a child frame's pose in its parent. What tf2 ignores is ignored."""
        parent, child = map(frame_id, transform.frames)
        if not (parent and child and parent != child and transform.is_valid):
            return
        if transform.frames != (parent, child):
            transform = replace(transform, parent_frame=parent, child_frame=child)
        with self._lock:
            link = self._links.get(child)
            if is_static or not link or link.parent != parent or not _moves(link):
                poses = transform if is_static else PoseBuffer(self._hand_eye)
                self._links[child] = link = _Link(parent, child, poses)
                self._found = None
        if isinstance(link.poses, PoseBuffer):
            link.poses.insert(transform)

    def problem(self) -> str:
        """Return why the tree can give no pose at any time, or nothing if it can."""
        chain = self._chain()
        return chain if isinstance(chain, str) else ""

    def moving_links(self) -> dict[str, PoseBuffer]:
        """Return the poses of each link between the two frames that is not static, by its child."""
        chain = self._chain()
        return {} if isinstance(chain, str) else chain.moving

    def at(self, stamp: float, wait: float = 0.0) -> Tracking:
        """Return the camera's tracking for a frame. Its links may take `wait` seconds to arrive."""
        chain, deadline = self._chain(), time.monotonic() + wait
        if isinstance(chain, str):
            return Tracking(stamp, None, missing=chain)
        in_ancestor = []
        for links in (chain.from_tracked, chain.from_world):
            pose = np.eye(4)
            for link in links:
                step = link.matrix(stamp, max(deadline - time.monotonic(), 0))
                if isinstance(step, str):
                    return Tracking(stamp, None, missing=step)
                pose = step @ pose
            in_ancestor.append(pose)
        tracked, world = in_ancestor
        return Tracking(stamp, np.linalg.inv(world) @ tracked @ self._hand_eye.matrix, chain.world)

    def _chain(self) -> _Chain | str:
        with self._lock:
            if self._found is None:
                self._found = self._find_chain()
            return self._found

    def _find_chain(self) -> _Chain | str:
        if not self._links:
            return "TF has no frames"
        known = self._links.keys() | {link.parent for link in self._links.values()}
        if unknown := [name for name in (self._tracked, self._world) if name and name not in known]:
            return f"TF has no frame {' or '.join(unknown)}; its frames are {_listed(known)}"
        above_tracked = self._ancestors(self._tracked)
        world = self._world or above_tracked[-1]
        above_world = self._ancestors(world)
        for top in (above_tracked[-1], above_world[-1]):
            if top in self._links:
                return f"TF's links form a loop through {top}"
        if above_tracked[-1] != above_world[-1]:
            first, second = (self._tree_of(name, known) for name in (self._tracked, world))
            return f"TF does not connect {self._tracked} to {world}: {first}, and {second}"
        shared = set(above_tracked) & set(above_world)
        from_tracked, from_world = (
            [self._links[name] for name in names if name not in shared]
            for names in (above_tracked, above_world)
        )
        chain = _Chain(world, from_tracked, from_world)
        if not chain.moving:
            return (
                f"no link between {self._tracked} and {world} moves; "
                f"TF's frames are {_listed(known)}"
            )
        return chain

    def _ancestors(self, name: str) -> list[str]:
        """Return a frame and those above it, up to the root or once round a loop."""
        names = {name: None}
        while (link := self._links.get(name)) and (name := link.parent) not in names:
            names[name] = None
        return list(names)

    def _tree_of(self, name: str, known: set[str]) -> str:
        root = self._ancestors(name)[-1]
        members = {each for each in known if self._ancestors(each)[-1] == root}
        return f"the tree of {name} has {_listed(members)}"


def _moves(link: _Link) -> bool:
    return isinstance(link.poses, PoseBuffer)


def _listed(names: set[str]) -> str:
    rest = len(names) - FRAMES_NAMED
    return ", ".join(sorted(names)[:FRAMES_NAMED]) + f" and {rest} more" * (rest > 0)
