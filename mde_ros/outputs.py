"""The node's outputs. Each is computed only while it has a subscriber."""

import math
import time
from collections.abc import Iterable

from rclpy.lifecycle import LifecycleNode
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from mde_core.io.messages import fields
from mde_core.io.messages.topics import DEPTH, INSTRUMENT_MASK, STATUS, TYPES, UNCERTAINTY
from mde_core.pipeline.outputs.topics import FrameTopics, Style
from mde_core.view.frame import DepthFrame
from mde_core.view.model_view import ModelView
from mde_ros.messages import CLASSES, depth_pixels, to_message

TOPICS = {topic: CLASSES[type_name] for topic, type_name in TYPES.items()}
# Messages kept for a slow subscriber.
HISTORY = {
    DEPTH: 3,
    "depth/camera_info": 10,
    UNCERTAINTY: 3,
    INSTRUMENT_MASK: 3,
    "points": 3,
    "rect/image": 5,
    "rect/depth": 5,
    "rect/camera_info": 10,
    "depth/preview": 3,
    STATUS: 50,
}
# A publish is slow if it takes over SLOW seconds, and SLOWER times its fastest. After IN_A_ROW
# such calls, diagnostics warn for RECENT seconds.
SLOW, SLOWER, IN_A_ROW, RECENT = 0.02, 5, 5, 1.0


class PublishMonitor:
    """Notices that publishing has become slow, which is all that shows of a dead subscriber."""

    def __init__(self) -> None:
        self._fastest: dict[str, tuple[int, float]] = {}  # For each topic, at its present size.
        self._slow_runs: dict[str, int] = {}
        self._last_slow = ("", -math.inf)

    def record(self, topic: str, size: int, started: float) -> None:
        now = time.monotonic()
        known_size, fastest = self._fastest.get(topic, (size, math.inf))
        fastest = min(now - started, fastest if size == known_size else math.inf)
        self._fastest[topic] = size, fastest
        is_slow = now - started > max(SLOW, SLOWER * fastest)
        self._slow_runs[topic] = (self._slow_runs.get(topic, 0) + 1) * is_slow
        if self._slow_runs[topic] >= IN_A_ROW:
            self._last_slow = topic, now

    def problems(self) -> list[str]:
        topic, when = self._last_slow
        is_recent = time.monotonic() - when < RECENT
        return [f"sending {topic} is slow; a subscriber may have frozen or crashed"] * is_recent


class Outputs:
    def __init__(self, node: LifecycleNode) -> None:
        self._node = node
        self._publishers = {
            topic: node.create_lifecycle_publisher(kind, topic, HISTORY[topic])
            for topic, kind in TOPICS.items()
        }
        self._topics, self._monitor = FrameTopics(), PublishMonitor()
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
                self._monitor.record(topic, len(getattr(message, "data", "")), started)

    def problems(self) -> list[str]:
        return self._monitor.problems()

    def publish_status(self, header: Header, status: fields.Fields) -> None:
        if self.wanted([STATUS]):
            self._publishers[STATUS].publish(to_message(header, status))

    def close(self) -> None:
        for publisher in self._publishers.values():
            self._node.destroy_lifecycle_publisher(publisher)

    def _reused(self, topic: str, header: Header, frame: DepthFrame, style: Style) -> Image:
        """Write into one reused message, which saves allocating 8 MB for each 1080p frame."""
        write = frame.write_depth if topic == DEPTH else frame.write_uncertainty
        holds, message = self._messages.get(topic, (None, None))
        if message is None or holds != (frame.view, style.invalid_as_zero):
            message = to_message(header, fields.image(write()))
            self._messages[topic] = (frame.view, style.invalid_as_zero), message
        message.header = header
        style.marked(write(depth_pixels(message)))
        return message
