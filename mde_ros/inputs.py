"""The node's inputs: frames, the calibration in force, and poses."""

import time
from collections.abc import Callable

from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from mde_core.geometry.camera import Calibration
from mde_core.geometry.pose_buffer import PoseBuffer
from mde_core.geometry.transform_tree import TransformTree
from mde_core.io.messages import fields
from mde_core.io.messages.topics import is_rectified
from mde_core.model.card import ModelCard
from mde_core.utils.errors import CalibrationError
from mde_ros.calibrations import LiveCalibration
from mde_ros.messages import seconds_of
from mde_ros.pose_inputs import pose_input
from mde_ros.subscription import MatchingSubscription, published_elsewhere

MATCH_PERIOD = 0.1
SILENCE = 1.0


def takes_rectified(node: Node) -> bool:
    """Whether the frames come on a topic such as `image_rect`, where P holds and not K and D."""
    return any(
        is_rectified(node.resolve_topic_name(t)) for t in ("image_raw", _compressed_topic(node))
    )


def _compressed_topic(node: Node) -> str:
    """Remapping image_raw moves its compressed topic with it, as users expect."""
    topic = "image_raw/compressed"
    if node.resolve_topic_name(topic) == node.resolve_topic_name(topic, only_expand=True):
        return f"{node.resolve_topic_name('image_raw')}/compressed"
    return topic


class Inputs:
    def __init__(
        self,
        node: Node,
        transport: str,
        calibration: Calibration | None,
        card: ModelCard,
        poses: PoseBuffer | TransformTree | None,
        on_frame: Callable[[Image | CompressedImage, Callable[[], Calibration | None]], None],
    ) -> None:
        self._node, self._transport, self._on_frame = node, transport, on_frame
        self._card = card
        self._started = self._last_frame = time.monotonic()
        self._raw = MatchingSubscription(node, Image, "image_raw", self._take_frame)
        compressed = _compressed_topic(node)
        self._compressed = MatchingSubscription(node, CompressedImage, compressed, self._take_frame)
        self._info = MatchingSubscription(
            node, CameraInfo, "camera_info", self._take_info, latched=True
        )
        self._poses = pose_input(node, poses) if poses else None
        self._fixed = calibration
        self._calibrations = LiveCalibration(self._info.topic, card, takes_rectified(node))
        self._source = self._camera = self._raw
        # A steady clock runs while sim time is paused.
        self._timer = node.create_timer(
            MATCH_PERIOD, self._match, clock=Clock(clock_type=ClockType.STEADY_TIME)
        )
        self._match()

    def missing(self, geometry_wanted: bool) -> list[str]:
        """Each input that is missing, with what to do about it."""
        problems: list[str] = []
        if time.monotonic() - self._started < SILENCE:
            return problems
        if time.monotonic() - self._last_frame > SILENCE:
            problems.append(self._why_no_images())
        try:
            calibration = self._fixed or self._calibrations.current()
            if calibration is None and geometry_wanted and not self._card.scope:
                problems.append(f"no points or rect/*: {self._calibrations.why_none()}")
        except CalibrationError as error:
            problems.append(str(error))
        if self._poses and (problem := self._poses.problem()):
            problems.append(f"no poses: {problem}")
        return problems

    def close(self) -> None:
        self._node.destroy_timer(self._timer)
        for subscription in (self._raw, self._compressed, self._info):
            subscription.close()
        if self._poses:
            self._poses.close()

    def _image_source(self) -> MatchingSubscription:
        only_compressed = (
            self._transport == "auto" and not self._raw.offers() and self._compressed.offers()
        )
        return self._compressed if only_compressed or self._transport == "compressed" else self._raw

    def _match(self) -> None:
        self._source = source = self._image_source()
        (self._compressed if source is self._raw else self._raw).close()
        if self._fixed is None:
            self._look_at_publishers()
            self._info.match(self._info.offers().values())
        if self._poses:
            self._poses.match()
        source.match(source.offers().values())

    def _look_at_publishers(self) -> None:
        # A republisher on the other transport is no new camera.
        if not (cameras := self._camera.offers()):
            self._camera, cameras = self._source, self._source.offers()
        self._calibrations.update_publishers(set(cameras), set(self._info.offers()))

    def _why_no_images(self) -> str:
        source = self._image_source()
        if source.offers():
            return (
                f"no images: {source.topic} has a publisher, but nothing arrives. Check the "
                "camera; a best-effort one needs config/fastdds_large_frames.xml for large frames"
            )
        others = published_elsewhere(self._node, (fields.IMAGE, fields.COMPRESSED_IMAGE))
        hint = f" (images are published on {others})" if others else ""
        return (
            f"no images: nothing publishes {source.topic}. Start the camera, or remap image_raw "
            f"and check image_transport{hint}"
        )

    def _take_frame(self, message: Image | CompressedImage) -> None:
        self._last_frame = time.monotonic()
        if self._fixed:
            return self._on_frame(message, lambda: self._fixed)
        self._look_at_publishers()  # A new camera's first frame may come before the timer does.
        return self._on_frame(message, self._calibrations.for_frame(seconds_of(message)))

    def _take_info(self, message: CameraInfo) -> None:
        self._look_at_publishers()
        self._calibrations.add(message)
