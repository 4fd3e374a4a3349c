"""A subscription whose QoS follows its publishers'.

A reliable subscriber hears nothing from a best-effort camera, and a best-effort one loses most
large frames, so neither will do as a fixed choice.
"""

from collections.abc import Callable, Collection
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

try:
    from rclpy.event_handler import SubscriptionEventCallbacks
except ImportError:  # Humble
    from rclpy.qos_event import SubscriptionEventCallbacks


class MatchingSubscription:
    """Call `match` regularly. With `latched`, a message sent once, earlier, is heard too."""

    def __init__(
        self,
        node: Node,
        kind: type,
        topic: str,
        callback: Callable[[Any], None],
        latched: bool = False,
        history: int = 3,
    ) -> None:
        self.topic = node.resolve_topic_name(topic)
        self._node, self._kind, self._unresolved = node, kind, topic
        self._callback, self._latched, self._history = callback, latched, history
        self._subscription: Any = None
        self._policies: tuple[bool, bool] | None = None

    def offers(self) -> dict[bytes, QoSProfile]:
        """The QoS of each publisher of the right type, by its id."""
        publishers = self._node.get_publishers_info_by_topic(self.topic)
        name = f"/{self._kind.__name__}"
        return {
            bytes(each.endpoint_gid): each.qos_profile
            for each in publishers
            if each.topic_type.endswith(name)
        }

    def match(self, offers: Collection[QoSProfile]) -> None:
        if not offers and self._subscription is not None:
            return
        reliable = all(offer.reliability == ReliabilityPolicy.RELIABLE for offer in offers)
        durable = {offer.durability for offer in offers} == {DurabilityPolicy.TRANSIENT_LOCAL}
        durable &= self._latched
        if (reliable, durable) == self._policies:
            return
        self.close()
        qos = QoSProfile(
            depth=self._history,
            reliability=ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT,
            durability=DurabilityPolicy.TRANSIENT_LOCAL if durable else DurabilityPolicy.VOLATILE,
        )
        # rclpy would warn of a mismatch that the next call mends.
        quiet = SubscriptionEventCallbacks(use_default_callbacks=False)
        self._subscription = self._node.create_subscription(
            self._kind, self._unresolved, self._callback, qos, event_callbacks=quiet
        )
        self._policies = reliable, durable

    def close(self) -> None:
        if self._subscription is not None:
            self._node.destroy_subscription(self._subscription)
        self._subscription = self._policies = None


def published_elsewhere(node: Node, types: Collection[str]) -> str:
    """Name a few topics of these types that other nodes publish, as a hint for remapping."""
    own = {publisher.topic_name for publisher in node.publishers}
    topics = [
        topic
        for topic, kinds in node.get_topic_names_and_types()
        if set(types) & set(kinds) and topic not in own and node.count_publishers(topic)
    ]
    return ", ".join(topics[:4])
