"""Publishes any INPUT as a camera would."""

import argparse
import sys
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass

from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.utilities import remove_ros_args
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from std_msgs.msg import Header

from mde_core.camera import Calibration, Camera
from mde_core.cli import play
from mde_core.cli.reporting import report_errors
from mde_core.content.framing import Framing
from mde_core.io.images import encode_image, list_images
from mde_core.io.inputs import InputFrame, open_input
from mde_core.io.sequence import DEPTH, check_depth_unit, read_depth
from mde_core.io.video import DEFAULT_FRAME_RATE
from mde_core.view_finder import ViewFinder
from mde_ros.messages import camera_info_message, image_message
from mde_ros.process import executor_for, ros_process

# A looping input up to this size is decoded once.
LOOP_MEMORY = 256 << 20
TRUTH = "truth/depth"


@dataclass(frozen=True)
class Shot:
    image: Image | CompressedImage
    info: CameraInfo | None
    truth: Image | None


class Player(Node):
    def __init__(self, args: argparse.Namespace) -> None:
        self._source = open_input(args.input)
        self._calibration: Calibration | None = self._source.calibration(args.camera, args.fov)
        if (args.input / DEPTH).is_dir():
            check_depth_unit(list_images(args.input / DEPTH))
        super().__init__("player", namespace=args.namespace)
        self._args = args
        self._find_view = ViewFinder(32, Framing.parse(args.crop, args.mask_file))
        reliability = (
            ReliabilityPolicy.BEST_EFFORT if args.best_effort else ReliabilityPolicy.RELIABLE
        )
        qos = QoSProfile(depth=5, reliability=reliability)
        kind, topic = (
            (CompressedImage, "image_raw/compressed") if args.compressed else (Image, "image_raw")
        )
        self._images = self.create_publisher(kind, topic, qos)
        self._infos = self.create_publisher(CameraInfo, "camera_info", 5)
        self._truths = self.create_publisher(Image, TRUTH, 5)

    def play(self, stop: threading.Event) -> None:
        period = 1 / (self._args.rate or self._source.frame_rate or DEFAULT_FRAME_RATE)
        self.get_logger().info(f"waiting for a subscriber to {self._images.topic_name}")
        while not self._images.get_subscription_count() and not stop.wait(0.02):
            pass
        # The subscriber's side of discovery, and its other topics, finish a little later.
        due = time.monotonic() + 0.2
        for shot in self._shots():
            if stop.wait(due - time.monotonic()):
                return
            self._publish(shot)
            # After a stall a camera goes on at its rate; it does not catch up in a burst.
            due = max(due + period, time.monotonic())
        stop.wait(0.5)  # Lets the last frame leave.

    def _shots(self) -> Iterator[Shot]:
        while True:
            kept, size = [], 0
            for shot in map(self._prepare, self._source):
                size += len(shot.image.data) + (len(shot.truth.data) if shot.truth else 0)
                if self._args.loop and size <= LOOP_MEMORY:
                    kept.append(shot)
                yield shot
            if not self._args.loop:
                return
            while size <= LOOP_MEMORY:
                yield from kept

    def _prepare(self, frame: InputFrame) -> Shot:
        if self._args.compressed:
            image = CompressedImage(format="rgb8; jpeg compressed bgr8")
            image.data.frombytes(encode_image(frame.rgb, ".jpg"))
        else:
            image = image_message(Header(), frame.rgb)
        info = None
        if isinstance(self._calibration, Camera):
            info = camera_info_message(
                Header(), self._calibration.for_frame(*frame.rgb.shape[1::-1])
            )
        elif self._calibration:
            view, _ = self._find_view(frame.rgb, self._calibration)
            info = camera_info_message(Header(), view.source)
        truth = image_message(Header(), read_depth(frame.label)) if frame.label else None
        return Shot(image, info, truth)

    def _publish(self, shot: Shot) -> None:
        header = Header(stamp=self.get_clock().now().to_msg(), frame_id=self._args.frame_id)
        for publisher, message in (
            (self._infos, shot.info),
            (self._images, shot.image),
            (self._truths, shot.truth),
        ):
            if message is not None and publisher.get_subscription_count():
                message.header = header
                publisher.publish(message)


def _run(args: argparse.Namespace) -> None:
    with ros_process() as stop:
        player = Player(args)
        with executor_for(player):
            player.play(stop)


def main() -> int:
    parser = argparse.ArgumentParser("player", description=__doc__)
    play.add_arguments(parser)
    args = parser.parse_args(remove_ros_args()[1:])
    return report_errors("player", lambda: _run(args))


if __name__ == "__main__":
    sys.exit(main())
