"""The node's outputs. Each is computed only while it has a subscriber."""

import time
from collections.abc import Iterable

from rclpy.lifecycle import LifecycleNode
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from mde_core.io.messages import fields
from mde_core.io.messages.topics import DEPTH, STATUS, TYPES, UNCERTAINTY
from mde_core.pipeline.outputs.topics import FrameTopics, Style
from mde_core.view.frame import DepthFrame
from mde_core.view.model_view import ModelView
from mde_ros.messages import CLASSES, depth_pixels, to_message
from mde_ros.sending import Sending

TOPICS = {topic: CLASSES[type_name] for topic, type_name in TYPES.items()}
# Messages kept for a slow subscriber.
HISTORY = {
    DEPTH: 3,
    "depth/camera_info": 10,
    UNCERTAINTY: 3,
    "points": 3,
    "rect/image": 5,
    "rect/depth": 5,
    "rect/camera_info": 10,
    "depth/preview": 3,
    STATUS: 50,
}


class Outputs:
    def __init__(self, node: LifecycleNode) -> None:
        self._node = node
        self._publishers = {
            topic: node.create_lifecycle_publisher(kind, topic, HISTORY[topic])
            for topic, kind in TOPICS.items()
        }
        self._topics, self._sending = FrameTopics(), Sending()
        self._messages: dict[str, tuple[tuple[ModelView, bool], Image]] = {}

    def wanted(self, topics: Iterable[str] = TOPICS) -> bool:
        return any(self._publishers[topic].get_subscription_count() for topic in topics)

    def publish(self, header: Header, frame: DepthFrame, style: Style) -> None:
        for topic, make in self._topics(frame, style).items():
            if self.wanted([topic]):
                message = (
                    self._reused(topic, header, frame, style)
                    if topic in (DEPTH, UNCERTAINTY)
                    else to_message(header, make())
                )
                started = time.monotonic()
                self._publishers[topic].publish(message)
                self._sending.note(topic, len(getattr(message, "data", "")), started)

    def problems(self) -> list[str]:
        return self._sending.problems()

    def publish_status(self, header: Header, status: fields.Fields) -> None:
        if self.wanted([STATUS]):
            self._publishers[STATUS].publish(to_message(header, status))

    def close(self) -> None:
        for publisher in self._publishers.values():
            self._node.destroy_lifecycle_publisher(publisher)

    def _reused(self, topic: str, header: Header, frame: DepthFrame, style: Style) -> Image:
        """Straight into one reused message: publishing copies it, and at 1080p it is 8 MB."""
        write = frame.write_depth if topic == DEPTH else frame.write_uncertainty
        holds, message = self._messages.get(topic, (None, None))
        if message is None or holds != (frame.view, style.invalid_as_zero):
            message = to_message(header, fields.image(write()))
            self._messages[topic] = (frame.view, style.invalid_as_zero), message
        message.header = header
        style.marked(write(depth_pixels(message)))
        return message
