"""A bag as a source of frames, each with its calibration, truth and pose."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from itertools import dropwhile, islice
from typing import Any, TypeVar

import numpy as np

from mde_core.geometry.camera import Calibration, Camera
from mde_core.geometry.optics import same_grid
from mde_core.geometry.pose import StampedPose, Tracking
from mde_core.geometry.pose_buffer import HandEye
from mde_core.io.bag.calibrations import RecordedCalibration
from mde_core.io.bag.files import BagFiles, Topic
from mde_core.io.bag.pairing import EpochLookahead, FrameStep, StampMatcher, steps
from mde_core.io.bag.reader import Bag, Message
from mde_core.io.bag.transforms import RecordedTransforms
from mde_core.io.depth_unit import stated_unit, unit_file
from mde_core.io.messages.camera_info import NoCalibration
from mde_core.io.messages.depth import decode_depth
from mde_core.io.messages.fields import Header
from mde_core.io.messages.images import (
    decode_camera_info,
    decode_region,
    decode_stored_image,
    is_calibrated,
)
from mde_core.io.messages.poses import decode_pose
from mde_core.io.messages.topics import is_rectified
from mde_core.io.sources.bag_topics import choose_topics, info_beside
from mde_core.io.sources.source import (
    FrameSource,
    InputFrame,
    LeftOut,
    Loader,
    ReaderOptions,
    Truth,
    frame_name,
)
from mde_core.io.trajectories.feeds import PoseTopic
from mde_core.io.video.container import DEFAULT_FRAME_RATE
from mde_core.utils.arrays import Array
from mde_core.utils.errors import CalibrationError, InputError, MdeError
from mde_core.utils.units import NANOSECONDS

PAIRED_ROLES = ("truth", "mask", "boundary", "recorded")
MAX_UNPAIRED = 300  # After this many messages that pair with no frame, the clocks differ.
Decoded = TypeVar("Decoded")


class BagSource(FrameSource):
    """A ROS 2 bag. Its frames are the images, or the depth images if it has no others."""

    is_bag = is_stamped = True

    def __init__(self, files: BagFiles, options: ReaderOptions) -> None:
        self._bag, self._options = Bag(files), options
        try:
            self._roles = roles = choose_topics(self._bag, options)
            frame_topic = roles.image or roles.truth or roles.recorded
            assert frame_topic is not None
            self._frame_topic = frame_topic
            self._is_rectified = is_rectified(frame_topic.name)
            self._unit = None
            if roles.truth:
                self._unit = stated_unit(unit_file(files.path), options.depth_unit)
            self._given = options.calibration(rectified=self._is_rectified and bool(roles.image))
            self._camera = self._first_camera(roles.info, self._is_rectified)
            if self._camera and roles.image:
                self._check_geometry(roles.image, self._camera)
            if transforms := self._transforms():
                transforms.require_chain()
        except MdeError as error:
            raise type(error)("; ".join([f"{files.path}: {error}", *self.warnings()])) from error
        super().__init__(files.path, self._bag.counts[frame_topic])
        self.frame_rate = self._rate()
        self.truth_count = self._bag.counts[roles.truth] if roles.truth else 0
        self.topics = {role: topic[0] for role, topic in asdict(roles).items() if topic}
        if not self._unit:
            self.unchecked_unit = "metres in floats, and millimetres in integers"

    @property
    def calibrated(self) -> bool:
        return bool(self._given or self._camera)

    def warnings(self) -> list[str]:
        return self._bag.warnings()

    def times(self) -> Array | None:
        """Return each frame's stamp in seconds, by its number."""
        known = [
            (each.number, each.stamp / NANOSECONDS)
            for each in self._bag.messages(self._frame_topic)
        ]
        numbers = np.arange(self._bag.counts[self._frame_topic])
        return np.interp(numbers, *np.transpose(known)) if known else None

    def _rate(self) -> float:
        periods = np.diff(
            [frame.stamp for frame in islice(self._bag.messages(self._frame_topic), 9)]
        )
        periods = periods[periods > 0]
        return float(NANOSECONDS / np.median(periods)) if periods.size else DEFAULT_FRAME_RATE

    def _loaders(self) -> Iterator[Loader]:
        roles, tolerance = self._roles, round(self._options.tolerance * NANOSECONDS)
        lookahead = EpochLookahead(self._bag.messages(self._frame_topic))
        topics = {role: topic for role in PAIRED_ROLES if (topic := getattr(roles, role))}
        matchers = {
            role: StampMatcher(self._bag.messages(topic), lookahead, tolerance)
            for role, topic in topics.items()
            if topic != self._frame_topic
        }
        cameras = RecordedCalibration(
            self._infos(roles.info), roles.info.name if roles.info else "", self._is_rectified
        )
        true_poses = PoseTopic(self._poses_on(roles.pose), HandEye())
        transforms = self._transforms()
        tracked_topic = None if transforms else roles.tracking
        tracked = PoseTopic(self._poses_on(tracked_topic), self._options.hand_eye)
        for step, seconds in _with_elapsed(steps(self._bag.messages(self._frame_topic))):
            frame, stamp = step.frame, step.frame.stamp / NANOSECONDS
            paired = {
                role: matchers[role].take(step) if role in matchers else frame for role in topics
            }
            self._check_pairing(matchers, is_last=step.after is None)
            if step.restarts:
                true_poses.restart(frame.logged / NANOSECONDS)
                tracked.restart(frame.logged / NANOSECONDS)
            pose = true_poses.pose(stamp) if roles.pose and not step.is_wild else None
            tracking = None
            if roles.tracking and step.is_wild:
                tracking = Tracking(stamp, None)
            elif transforms:
                tracking = transforms.at(stamp, frame.logged / NANOSECONDS, step.restarts)
            elif roles.tracking:
                tracking = tracked.at(stamp)
            camera = cameras.at(frame, step.restarts)
            yield partial(self._load, step, seconds, camera, paired, pose, tracking)

    def _transforms(self) -> RecordedTransforms | None:
        topic, options = self._roles.tracking, self._options
        if not (topic and options.pose_frame):
            return None
        frames = options.pose_frame, options.world_frame
        return RecordedTransforms(self._bag, topic, *frames, options.hand_eye)

    def _poses_on(self, topic: Topic | None) -> Iterator[tuple[StampedPose, float]]:
        """Yield each readable pose, with the time in seconds at which it was recorded."""
        for message in self._bag.messages(topic) if topic else ():
            with suppress(InputError):
                yield decode_pose(message.read()), message.logged / NANOSECONDS

    def _load(
        self,
        step: FrameStep,
        seconds: float,
        camera: Camera | NoCalibration,
        paired: dict[str, Message | None],
        pose: StampedPose | None,
        tracking: Tracking | None,
    ) -> InputFrame | LeftOut:
        frame = step.frame

        def decoded(role: str, decode: Callable[[Any], Decoded]) -> Decoded | None:
            message = paired.get(role)
            try:
                return decode(message.read()) if message else None
            except InputError as error:
                self._bag.warn(
                    f"on {getattr(self._roles, role).name}, {error}; such messages are unused"
                )
                return None

        header = Header(frame.stamp, frame.logged, "")
        try:
            message = frame.read()
            header = replace(header, frame_id=message.header.frame_id)
            calibration = self._calibration(camera)
            # Depth that was recorded with no images is scored over blank ones.
            pixels, conversion = (
                decode_stored_image(message)
                if self._roles.image
                else (np.zeros((*decode_depth(message).shape, 3), np.uint8), None)
            )
        except MdeError as error:
            return LeftOut(frame.number, frame_name(frame.number), str(error), header=header)
        truth = None
        if (depth := decoded("truth", partial(decode_depth, unit=self._unit))) is not None:
            truth = Truth(depth, decoded("mask", decode_region), decoded("boundary", decode_region))
        recorded = paired.get("recorded")
        return InputFrame(
            frame_name(frame.number),
            pixels,
            calibration,
            seconds,
            header,
            step.restarts,
            truth,
            pose,
            decoded("recorded", decode_depth),
            (recorded.logged - frame.logged) / NANOSECONDS
            if recorded and self._roles.image
            else None,
            tracking,
            frame.number,
            conversion,
        )

    def _calibration(self, camera: Camera | NoCalibration) -> Calibration | None:
        if isinstance(camera, Camera):
            return camera
        if camera.is_fault:
            raise CalibrationError(camera.reason)
        return self._given

    def _infos(self, topic: Topic | None) -> Iterator[Message]:
        """Skip the leading messages with no calibration, since a driver may start without one."""

        def is_blank(info: Message) -> bool:
            with suppress(InputError):
                return not is_calibrated(info.read())
            return True

        return dropwhile(is_blank, self._bag.messages(topic) if topic else ())

    def _first_camera(self, topic: Topic | None, rectified: bool) -> Camera | None:
        if not topic or (info := next(self._infos(topic), None)) is None:
            return None
        try:
            return decode_camera_info(info.read(), rectified)
        except CalibrationError as error:
            raise CalibrationError(f"on {topic.name}, {error}; or give --camera YAML") from error

    def _check_geometry(self, image: Topic, camera: Camera) -> None:
        # The node's `depth` is on the images' grid, whichever calibration the node was given.
        recorded = self._roles.recorded
        rectified = recorded if recorded and "rect" in recorded.name else None
        for depth in (self._roles.truth, rectified):
            if not depth or not (info := info_beside(self._bag, depth)):
                continue
            # Depth that shares the rectified images' CameraInfo is taken to be on their grid.
            is_shared = self._is_rectified and info == self._roles.info
            own = self._first_camera(info, is_shared or is_rectified(depth.name))
            if own and not same_grid(own, camera):
                raise CalibrationError(
                    f"{depth.name} has another calibration than {image.name}, so their pixels do "
                    "not correspond; register the depth to the images first"
                )

    def _check_pairing(self, matchers: dict[str, StampMatcher], is_last: bool) -> None:
        for role, each in matchers.items():
            is_over = is_last or each.exhausted
            if each.paired or not (is_over or each.missed > MAX_UNPAIRED):
                continue
            tolerance, gap = self._options.tolerance * 1e3, each.smallest_gap / 1e6
            cause = (
                f"stamps are at least {gap:.1f} ms apart, and --tolerance is {tolerance:g}"
                if gap > tolerance
                else "the frames' stamps do not advance"
            )
            which = "its messages" if is_over else f"its first {MAX_UNPAIRED} messages"
            problem = (
                f"on {getattr(self._roles, role).name}, none of {which} pairs with a frame: {cause}"
            )
            if role in ("truth", "recorded"):
                raise InputError(f"{self._bag.path}: {problem}")
            if is_last:
                self._bag.warn(problem)


def _with_elapsed(frames: Iterator[FrameStep]) -> Iterator[tuple[FrameStep, float]]:
    """Add the seconds since the first frame, which go on rising where the stamps start again."""
    seconds, last = 0.0, None
    for step in frames:
        if not step.is_wild:
            stamp = step.frame.stamp
            if step.restarts or stamp == last:
                seconds += 1 / DEFAULT_FRAME_RATE
            elif last is not None:
                seconds += (stamp - last) / NANOSECONDS
            last = stamp
        yield step, seconds
