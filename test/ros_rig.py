"""A camera and a consumer for tests. They talk to the node over real DDS."""

import time
from collections import defaultdict

from builtin_interfaces.msg import Time
from diagnostic_msgs.msg import DiagnosticArray
from factories import bordered_frame, make_camera
from rclpy.node import Node
from rclpy.qos import QoSProfile
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from std_msgs.msg import Header

from mde_core.io.messages import fields
from mde_ros.messages import to_message
from mde_ros.outputs import TOPICS

CAMERA = make_camera()
RGB = bordered_frame("circle", 320, 240)[0]
TIMEOUT = 30


def image_message(header, pixels):
    return to_message(header, fields.image(pixels))


def camera_info_message(header, camera):
    return to_message(header, fields.camera_info(camera))


def values_of(message):
    return {pair.key: pair.value for pair in message.status[0].values}


class Rig(Node):
    def __init__(self, namespace, executor):
        super().__init__("rig", namespace=namespace)
        self._spin = lambda: executor.spin_once(timeout_sec=0.01)
        self.heard = defaultdict(list)
        self.stamp = 100
        self._images = None
        self.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 50)
        executor.add_node(self)

    def until(self, condition):
        deadline = time.monotonic() + TIMEOUT
        while not (result := condition()):
            assert time.monotonic() < deadline, f"timed out; {self.heard['diagnostics'][-1:]}"
            self._spin()
        return result

    def pause(self, seconds):
        end = time.monotonic() + seconds
        self.until(lambda: time.monotonic() > end)

    def listen(self, *topics):
        for topic in topics:
            self.create_subscription(TOPICS[topic], topic, self.heard[topic].append, 50)

    def start_camera(self, kind=Image, topic=None, **qos):
        if self._images:
            self.destroy_publisher(self._images)
        topic = topic or ("image_raw/compressed" if kind is CompressedImage else "image_raw")
        self._images = self.create_publisher(kind, topic, QoSProfile(depth=5, **qos))
        self.until(self._images.get_subscription_count)

    def info_publisher(self, **qos):
        return self.create_publisher(CameraInfo, "camera_info", QoSProfile(depth=1, **qos))

    def send(self, message=None):
        """Publishes a frame, and returns its header."""
        message = message or image_message(Header(), RGB)
        self.stamp += 1
        message.header = Header(stamp=Time(sec=self.stamp, nanosec=7), frame_id="scope")
        self._images.publish(message)
        return message.header

    def replay(self, message):
        """Publishes a frame under its own header."""
        self._images.publish(message)

    def reply(self, topic, header):
        return next((m for m in self.heard[topic] if m.header.stamp == header.stamp), None)

    def exchange(self, message=None):
        """Sends one frame, and returns the status that it gets."""
        header = self.send(message)
        return self.until(lambda: self.reply("depth/status", header))

    def stream_until(self, *topics, message=None, info=None, camera=CAMERA):
        """Sends frames until one has come back on every topic, and returns those messages."""
        sent, due = [], [0.0]

        def replies():
            if time.monotonic() > due[0]:
                if info:
                    info.publish(camera_info_message(Header(), camera))
                sent.append(self.send(message))
                due[0] = time.monotonic() + 0.1
            each_frame = ([self.reply(topic, header) for topic in topics] for header in sent)
            return next((found for found in each_frame if all(found)), None)

        return self.until(replies)

    def diagnosis(self, text=""):
        """The next diagnostics whose message holds `text`."""
        self.heard["diagnostics"].clear()
        matching = lambda: [m for m in self.heard["diagnostics"] if text in m.status[0].message]  # noqa: E731
        return self.until(matching)[0]

    def call(self, kind, name, **request):
        client = self.create_client(kind, f"depth_node/{name}")
        self.until(client.service_is_ready)
        future = client.call_async(kind.Request(**request))
        self.until(future.done)
        return future.result()

    def _on_diagnostics(self, message):
        if message.status[0].name == f"{self.get_namespace()}/depth_node":
            self.heard["diagnostics"].append(message)
