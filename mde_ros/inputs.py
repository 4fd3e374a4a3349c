"""The node's inputs: frames, the calibration in force, and poses."""

import time
from collections.abc import Callable

from geometry_msgs.msg import PoseStamped
from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from mde_core.camera import Calibration
from mde_core.errors import CalibrationError
from mde_core.io.messages import decode_camera_info, decode_pose
from mde_core.model.card import ModelCard
from mde_core.motion.track import PoseTrack
from mde_ros.messages import seconds_of
from mde_ros.subscription import MatchingSubscription

MATCH_PERIOD = 0.1
SILENCE = 1.0


class Inputs:
    def __init__(
        self,
        node: Node,
        transport: str,
        calibration: Calibration | None,
        card: ModelCard,
        track: PoseTrack | None,
        on_frame: Callable[[Image | CompressedImage], None],
    ) -> None:
        self._node, self._transport, self._on_frame = node, transport, on_frame
        self._card, self._track = card, track
        self._started = self._last_frame = time.monotonic()
        self._raw = MatchingSubscription(node, Image, "image_raw", self._take_frame)
        # As in image_transport, remapping image_raw moves its compressed topic with it.
        compressed = "image_raw/compressed"
        if node.resolve_topic_name(compressed) == node.resolve_topic_name(
            compressed, only_expand=True
        ):
            compressed = f"{self._raw.topic}/compressed"
        self._compressed = MatchingSubscription(node, CompressedImage, compressed, self._take_frame)
        self._info = MatchingSubscription(
            node, CameraInfo, "camera_info", self._take_info, latched=True
        )
        self._pose = MatchingSubscription(node, PoseStamped, "pose", self._take_pose, history=100)
        self._needs_info = calibration is None
        self._cameras: set[bytes] = set()
        self._info_publishers: set[bytes] = set()
        self._info_is_unreadable = False
        self._info_due = 0.0  # Until then, a newly found publisher's CameraInfo is waited for.
        # One attribute, since the worker thread reads it: a calibration, or why there is none.
        self._calibration: Calibration | str = calibration or f"none came on {self._info.topic}"
        # A steady clock runs while sim time is paused.
        self._timer = node.create_timer(
            MATCH_PERIOD, self._match, clock=Clock(clock_type=ClockType.STEADY_TIME)
        )
        self._match()

    def calibration(self) -> Calibration | None:
        """None if there is none and the model can do without."""
        if not isinstance(calibration := self._calibration, str):
            return calibration
        # A calibration that is on its way, or unreadable, may be another scope's.
        in_doubt = self._info_is_unreadable or time.monotonic() < self._info_due
        if self._card.needs_calibration or (self._card.scope and in_doubt):
            raise CalibrationError(self._no_calibration())
        return None

    def missing(self, geometry_wanted: bool) -> list[str]:
        """Each input that is missing, with what to do about it."""
        problems: list[str] = []
        if time.monotonic() - self._started < SILENCE:
            return problems
        if time.monotonic() - self._last_frame > SILENCE:
            problems.append(self._why_no_images())
        try:
            if self.calibration() is None and geometry_wanted and not self._card.scope:
                problems.append(f"no points or rect/*: {self._no_calibration()}")
        except CalibrationError as error:
            problems.append(str(error))
        if self._track and not self._pose.offers():
            problems.append(f"no poses: nothing publishes a PoseStamped on {self._pose.topic}")
        return problems

    def close(self) -> None:
        self._node.destroy_timer(self._timer)
        for subscription in (self._raw, self._compressed, self._info, self._pose):
            subscription.close()

    def _no_calibration(self) -> str:
        return (
            f"no calibration: {self._calibration}. Publish a calibrated CameraInfo, or set "
            "camera_file, or fov_deg for a rough one"
        )

    def _image_source(self) -> MatchingSubscription:
        only_compressed = (
            self._transport == "auto" and not self._raw.offers() and self._compressed.offers()
        )
        return self._compressed if only_compressed or self._transport == "compressed" else self._raw

    def _match(self) -> None:
        source = self._image_source()
        (self._compressed if source is self._raw else self._raw).close()
        cameras = source.offers()
        if self._needs_info:
            infos = self._info.offers()
            self._await_new_publishers(set(infos))
            self._info.match(infos.values())
            self._forget_a_departed_camera(set(cameras))
        if self._track:
            self._pose.match(self._pose.offers().values())
        source.match(cameras.values())

    def _await_new_publishers(self, publishers: set[bytes]) -> None:
        if publishers - self._info_publishers:
            self._info_due = time.monotonic() + SILENCE
        self._info_publishers = publishers

    def _forget_a_departed_camera(self, cameras: set[bytes]) -> None:
        """Another scope, with no calibration of its own, must not inherit the last one's."""
        if not cameras:
            return
        if self._cameras and self._cameras.isdisjoint(cameras) and not self._info_publishers:
            self._info_is_unreadable = False
            self._calibration = f"the camera changed, and nothing publishes {self._info.topic}"
        self._cameras = cameras

    def _why_no_images(self) -> str:
        source = self._image_source()
        if source.offers():
            return (
                f"no images: {source.topic} has a publisher, but nothing arrives. Check the "
                "camera; a best-effort one needs config/fastdds_large_frames.xml for large frames"
            )
        kinds = {"sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"}
        own = {publisher.topic_name for publisher in self._node.publishers}
        others = [
            topic
            for topic, types in self._node.get_topic_names_and_types()
            if kinds & set(types) and topic not in own and self._node.count_publishers(topic)
        ]
        hint = f" (images are published on {', '.join(others[:4])})" if others else ""
        return (
            f"no images: nothing publishes {source.topic}. Start the camera, or remap image_raw "
            f"and check image_transport{hint}"
        )

    def _take_frame(self, message: Image | CompressedImage) -> None:
        self._last_frame = time.monotonic()
        self._on_frame(message)

    def _take_pose(self, message: PoseStamped) -> None:
        assert self._track is not None
        pose = decode_pose(message)
        self._track.add(seconds_of(message.header), pose.position, pose.quaternion)

    def _take_info(self, message: CameraInfo) -> None:
        try:
            self._calibration = decode_camera_info(message)
        except CalibrationError as error:
            # The camera has changed, so the calibration before this one no longer holds.
            self._info_is_unreadable = any(message.k)
            self._calibration = f"on {self._info.topic}, {error}"
