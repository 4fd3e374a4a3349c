"""The node behind `mde play`, which publishes any input as a camera would."""

import argparse
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from builtin_interfaces.msg import Time
from geometry_msgs.msg import PoseStamped
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from std_msgs.msg import Header

from mde_core.cli import options
from mde_core.cli.reporting import report_problems
from mde_core.evaluation.true_poses import TruePoses
from mde_core.geometry.camera import Camera
from mde_core.geometry.pose import WORLD_FRAME, StampedPose
from mde_core.io.messages import fields
from mde_core.io.messages.topics import TRUE_POSE, TRUTH
from mde_core.io.sources.factory import open_input
from mde_core.io.sources.source import InputFrame
from mde_core.io.video.container import DEFAULT_FRAME_RATE
from mde_core.utils.errors import InputError
from mde_core.utils.units import NANOSECONDS
from mde_core.view.content.framing import Framing
from mde_core.view.finder import ViewFinder
from mde_ros.messages import to_message
from mde_ros.process import executor_for, ros_process

# A looping input up to this size is decoded once.
LOOP_MEMORY = 256 << 20


@dataclass(frozen=True)
class FrameMessages:
    """All that is published for one frame."""

    messages: dict[str, Any]  # By topic, in the order of sending.
    stamp: int | None  # In nanoseconds. None stands for the time of sending.


class Player(Node):
    def __init__(self, args: argparse.Namespace) -> None:
        self._source = open_input(args.input, options.reader_options(args))
        super().__init__("player", namespace=args.namespace)
        self._args = args
        self._find_view = ViewFinder(32, Framing.parse(args.crop, args.mask_file))
        reliability = (
            ReliabilityPolicy.BEST_EFFORT if args.best_effort else ReliabilityPolicy.RELIABLE
        )
        qos = QoSProfile(depth=5, reliability=reliability)
        kind, self._image_topic = (
            (CompressedImage, "image_raw/compressed") if args.compressed else (Image, "image_raw")
        )
        self._outputs = {
            self._image_topic: self.create_publisher(kind, self._image_topic, qos),
            "camera_info": self.create_publisher(CameraInfo, "camera_info", 5),
            TRUTH: self.create_publisher(Image, TRUTH, 5),
        }
        if "pose" in self._source.topics:
            self._outputs["pose"] = self.create_publisher(PoseStamped, "pose", 5)
        self._true_poses = None
        try:
            if not self._source.is_bag and (poses := TruePoses(self._source)).exist:
                self._true_poses = poses
                self._outputs[TRUE_POSE] = self.create_publisher(PoseStamped, TRUE_POSE, 5)
        except InputError as error:  # The frames are of use without them.
            self.get_logger().warning(f"no {TRUE_POSE}: {error}")

    def play(self, stop: threading.Event) -> None:
        period = 1 / (self._args.rate or self._source.frame_rate or DEFAULT_FRAME_RATE)
        images = self._outputs[self._image_topic]
        self.get_logger().info(f"waiting for a subscriber to {images.topic_name}")
        while not images.get_subscription_count() and not stop.wait(0.02):
            pass
        # The subscriber's side of discovery, and its other topics, finish a little later.
        due = time.monotonic() + 0.2
        for prepared in self._frames():
            if stop.wait(due - time.monotonic()):
                break
            self._publish(prepared)
            # After a stall a camera goes on at its rate; it does not catch up in a burst.
            due = max(due + period, time.monotonic())
        report_problems(self._source)
        stop.wait(0.5)  # Lets the last frame leave.

    def _frames(self) -> Iterator[FrameMessages]:
        while True:
            kept, size = [], 0
            for prepared in map(self._prepare, self._source):
                size += sum(len(getattr(each, "data", "")) for each in prepared.messages.values())
                if self._args.loop and size <= LOOP_MEMORY:
                    kept.append(prepared)
                yield prepared
            if not self._args.loop:
                return
            while size <= LOOP_MEMORY:
                yield from kept

    def _prepare(self, frame: InputFrame) -> FrameMessages:
        original = frame.header or fields.Header.at(0)
        contents = {}
        if camera := self._camera(frame):
            contents["camera_info"] = fields.camera_info(camera)
        if frame.pose:
            contents["pose"] = fields.pose(frame.pose, original)
        if self._true_poses and (matrix := self._true_poses(frame).pose) is not None:
            true_pose = StampedPose.from_matrix(frame.time, matrix, WORLD_FRAME)
            contents[TRUE_POSE] = fields.pose(true_pose, original)
        encode = fields.jpeg if self._args.compressed else fields.image
        contents[self._image_topic] = encode(frame.rgb)
        if frame.truth:
            contents[TRUTH] = fields.image(frame.truth.depth)
        header = Header(frame_id=self._args.frame_id or original.frame_id)
        messages = {topic: to_message(header, content) for topic, content in contents.items()}
        return FrameMessages(
            messages, original.stamp if frame.header and not self._args.restamp else None
        )

    def _camera(self, frame: InputFrame) -> Camera | None:
        if isinstance(frame.calibration, Camera):
            return frame.calibration.for_frame(*frame.rgb.shape[1::-1])
        return (
            self._find_view(frame.rgb, frame.calibration)[0].source if frame.calibration else None
        )

    def _publish(self, prepared: FrameMessages) -> None:
        stamp = self.get_clock().now().nanoseconds if prepared.stamp is None else prepared.stamp
        for topic, message in prepared.messages.items():
            if self._outputs[topic].get_subscription_count():
                message.header.stamp = Time(sec=stamp // NANOSECONDS, nanosec=stamp % NANOSECONDS)
                self._outputs[topic].publish(message)


def play(args: argparse.Namespace) -> None:
    """Publish the input until it ends, or until a stop signal comes."""
    with ros_process() as stop:
        player = Player(args)
        with executor_for(player):
            player.play(stop)
