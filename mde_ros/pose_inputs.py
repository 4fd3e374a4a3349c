"""The node's poses: from a topic of any pose type, or from TF."""

from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from typing import Any, Protocol

from geometry_msgs.msg import PoseStamped, PoseWithCovarianceStamped, TransformStamped
from nav_msgs.msg import Odometry
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile

from mde_core.geometry.pose_buffer import PoseBuffer
from mde_core.geometry.transform_tree import TransformTree
from mde_core.io.messages.poses import POSE_TYPE_NAMES, POSE_TYPES, decode_pose
from mde_core.io.messages.topics import TF, TF_STATIC
from mde_core.utils.errors import InputError
from mde_ros.subscription import MatchingSubscription, published_elsewhere
from mde_ros.tf_message import decode_transforms, tf_message_type

HISTORY = 100  # Messages.
LATCHED = QoSProfile(depth=HISTORY, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class PoseInput(Protocol):
    def match(self) -> None:
        """Follow the publishers that there are now. Call it regularly."""

    def problem(self) -> str:
        """Return why no pose can come, or nothing."""

    def close(self) -> None: ...


def pose_input(node: Node, poses: PoseBuffer | TransformTree) -> PoseInput:
    """Return what fills the buffer or the tree."""
    return _Topic(node, poses) if isinstance(poses, PoseBuffer) else _Transforms(node, poses)


class _Topic:
    """The topic `pose`. DDS allows it one type, so the subscription waits for a publisher."""

    def __init__(self, node: Node, buffer: PoseBuffer) -> None:
        def take(message: Any) -> None:
            buffer.insert(decode_pose(message))

        self._node = node
        self._by_type = [
            MatchingSubscription(node, kind, "pose", take, history=HISTORY)
            for kind in (PoseStamped, PoseWithCovarianceStamped, Odometry, TransformStamped)
        ]
        self._current = self._by_type[0]

    def match(self) -> None:
        for candidate in (self._current, *self._by_type):
            if offers := candidate.offers():
                if candidate is not self._current:
                    self._current.close()
                self._current = candidate
                return candidate.match(offers.values())
        return self.close()

    def problem(self) -> str:
        if any(each.offers() for each in self._by_type):
            return ""
        topic = self._current.topic
        if others := self._node.get_publishers_info_by_topic(topic):
            return f"{topic} is a {others[0].topic_type}, and not a {POSE_TYPE_NAMES}"
        elsewhere = published_elsewhere(self._node, POSE_TYPES)
        hint = f" (poses are published on {elsewhere})" if elsewhere else ""
        return f"nothing publishes {topic}. Remap pose, or set pose_frame to use TF{hint}"

    def close(self) -> None:
        self._current.close()


class _Transforms:
    """/tf and /tf_static, with tf2's QoS. It stands in for the buffer of tf2's listener."""

    def __init__(self, node: Node, tree: TransformTree) -> None:
        self._node, self._tree = node, tree
        self._listener: Any = None
        self._subscriptions = []
        if find_spec("tf2_ros"):
            from tf2_ros import TransformListener

            self._listener = TransformListener(self, node)
            return
        kind = tf_message_type()
        for topic, qos in ((TF, HISTORY), (TF_STATIC, LATCHED)):
            take = partial(self._take, topic == TF_STATIC)
            self._subscriptions.append(node.create_subscription(kind, topic, take, qos, raw=True))

    def set_transform(self, transform: TransformStamped, authority: str) -> None:
        self._tree.insert(decode_pose(transform))

    def set_transform_static(self, transform: TransformStamped, authority: str) -> None:
        self._tree.insert(decode_pose(transform), is_static=True)

    def match(self) -> None:
        pass

    def problem(self) -> str:
        return self._tree.problem()

    def close(self) -> None:
        if self._listener:
            self._listener.unregister()
        for subscription in self._subscriptions:
            self._node.destroy_subscription(subscription)

    def _take(self, is_static: bool, data: bytes) -> None:
        with suppress(InputError):  # A malformed message is a dropout.
            for transform in decode_transforms(data):
                self._tree.insert(transform, is_static)
