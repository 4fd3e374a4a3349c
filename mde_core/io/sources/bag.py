"""A bag as a source of frames, each with its calibration, truth and pose."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from itertools import dropwhile, islice
from typing import Any, TypeVar

import numpy as np

from mde_core.geometry.camera import Calibration, Camera
from mde_core.geometry.clock import Clock, is_wild
from mde_core.geometry.optics import same_grid
from mde_core.geometry.pose import Tracking
from mde_core.io.bag.files import BagFiles
from mde_core.io.bag.pairing import LaterLaps, Latest, Partners, steps
from mde_core.io.bag.reader import Bag, Message
from mde_core.io.bag.storage import Topic
from mde_core.io.depth_unit import stated_unit, unit_file
from mde_core.io.messages.depth import decode_depth
from mde_core.io.messages.images import (
    decode_camera_info,
    decode_pose,
    decode_region,
    decode_stored_image,
    is_calibrated,
)
from mde_core.io.messages.rectified import is_rectified
from mde_core.io.sources.bag_topics import Roles, choose_topics, info_beside
from mde_core.io.sources.source import (
    Header,
    Input,
    InputFrame,
    LeftOut,
    Loader,
    ReaderOptions,
    Truth,
    frame_name,
)
from mde_core.io.trajectories.feeds import PoseFeed, TimedPose
from mde_core.io.video.container import DEFAULT_FRAME_RATE
from mde_core.utils.arrays import Array
from mde_core.utils.errors import CalibrationError, InputError, MdeError
from mde_core.utils.units import NANOSECONDS

PARTNERS = ("truth", "mask", "boundary", "pose", "recorded")
HOPELESS = 300  # After this many messages that pair with no frame, the clocks differ.
Decoded = TypeVar("Decoded")


def open_bag(files: BagFiles, reading: ReaderOptions) -> Input:
    bag = Bag(files)
    try:
        roles = choose_topics(bag, reading)
        frames = _BagFrames(bag, roles, reading)
    except MdeError as error:
        raise type(error)("; ".join([f"{files.path}: {error}", *bag.warnings()])) from error
    return Input(
        files.path,
        bag.counts[frames.lead],
        frames.loaders,
        calibrated=frames.first_calibration is not None,
        frame_rate=frames.rate(),
        truth_count=bag.counts[roles.truth] if roles.truth else 0,
        topics={role: topic[0] for role, topic in asdict(roles).items() if topic},
        warnings=bag.warnings,
        is_bag=True,
        times=frames.stamps,
        is_stamped=True,
        unchecked_unit=None if frames.unit else "metres in floats, and millimetres in integers",
    )


class _BagFrames:
    def __init__(self, bag: Bag, roles: Roles, reading: ReaderOptions) -> None:
        self._bag, self._roles, self._reading = bag, roles, reading
        lead = roles.image or roles.truth or roles.recorded
        assert lead is not None
        self.lead = lead
        self.unit = stated_unit(unit_file(bag.path), reading.depth_unit) if roles.truth else None
        self._is_rectified = is_rectified(lead.name)
        self._given = reading.calibration(rectified=self._is_rectified and bool(roles.image))
        camera = self._first_camera(roles.info, self._is_rectified)
        self.first_calibration = self._given or camera
        if camera and roles.image:
            self._check_geometry(roles.image, camera)

    def stamps(self) -> Array | None:
        """Return each frame's stamp in seconds, by its number."""
        known = [(each.number, each.stamp / NANOSECONDS) for each in self._bag.messages(self.lead)]
        numbers = np.arange(self._bag.counts[self.lead])
        return np.interp(numbers, *np.transpose(known)) if known else None

    def rate(self) -> float:
        periods = np.diff([frame.stamp for frame in islice(self._bag.messages(self.lead), 9)])
        periods = periods[periods > 0]
        return float(NANOSECONDS / np.median(periods)) if periods.size else DEFAULT_FRAME_RATE

    def loaders(self) -> Iterator[Loader]:
        tolerance = round(self._reading.tolerance * NANOSECONDS)
        laps = LaterLaps(self._bag.messages(self.lead))
        topics = {role: topic for role in PARTNERS if (topic := getattr(self._roles, role))}
        partners = {
            role: Partners(self._bag.messages(topic), laps, tolerance)
            for role, topic in topics.items()
            if topic != self.lead
        }
        infos = Latest(self._infos(self._roles.info))
        feed = PoseFeed(self._tracked_poses(), self._reading.mounting)
        seconds, epochs, last_sound = 0.0, Clock(), None
        for step in steps(self._bag.messages(self.lead)):
            frame, stamp = step.frame, step.frame.stamp / NANOSECONDS
            before = None if last_sound is None else last_sound / NANOSECONDS
            wild = is_wild(before, stamp, (each / NANOSECONDS for each in step.following))
            restarts = not wild and epochs.restarts(stamp)
            if not wild:
                elapsed = 0 if last_sound is None else (frame.stamp - last_sound) / NANOSECONDS
                stands_still = restarts or frame.stamp == last_sound
                seconds += 1 / DEFAULT_FRAME_RATE if stands_still else elapsed
                last_sound = frame.stamp
            paired = {
                role: partners[role].take(step) if role in partners else frame for role in topics
            }
            self._check_pairing(partners, is_last=step.after is None)
            if restarts:
                feed.restart(frame.logged / NANOSECONDS)
            tracking = None
            if self._roles.tracking:
                tracking = Tracking(stamp, None) if wild else feed.at(stamp)
            yield partial(self._load, frame, seconds, restarts, infos.at(frame), paired, tracking)

    def _tracked_poses(self) -> Iterator[TimedPose]:
        for message in self._bag.messages(self._roles.tracking) if self._roles.tracking else ():
            with suppress(InputError):
                pose = decode_pose(message.read())
                yield TimedPose(
                    message.stamp / NANOSECONDS,
                    pose.position,
                    pose.quaternion,
                    message.logged / NANOSECONDS,
                )

    def _load(
        self,
        frame: Message,
        seconds: float,
        restarts: bool,
        info: Message | None,
        paired: dict[str, Message | None],
        tracking: Tracking | None,
    ) -> InputFrame | LeftOut:
        def decoded(role: str, decode: Callable[[Any], Decoded]) -> Decoded | None:
            message = paired.get(role)
            try:
                return decode(message.read()) if message else None
            except InputError as error:
                self._bag.warn(
                    f"on {getattr(self._roles, role).name}, {error}; such messages are unused"
                )
                return None

        try:
            message, calibration = frame.read(), self._calibration(info)
            # Depth that was recorded with no images is scored over blank ones.
            pixels, conversion = (
                decode_stored_image(message)
                if self._roles.image
                else (np.zeros((*decode_depth(message).shape, 3), np.uint8), None)
            )
        except MdeError as error:
            return LeftOut(frame.number, frame_name(frame.number), str(error))
        truth = None
        if (depth := decoded("truth", partial(decode_depth, unit=self.unit))) is not None:
            truth = Truth(depth, decoded("mask", decode_region), decoded("boundary", decode_region))
        answer = paired.get("recorded")
        return InputFrame(
            frame_name(frame.number),
            pixels,
            calibration,
            seconds,
            Header(frame.stamp, frame.logged, message.header.frame_id),
            restarts,
            truth,
            decoded("pose", decode_pose),
            decoded("recorded", decode_depth),
            (answer.logged - frame.logged) / NANOSECONDS if answer and self._roles.image else None,
            tracking,
            frame.number,
            conversion,
        )

    def _calibration(self, info: Message | None) -> Calibration | None:
        if info is None:
            return self._given
        message = info.read()
        return decode_camera_info(message, self._is_rectified) if is_calibrated(message) else None

    def _infos(self, topic: Topic | None) -> Iterator[Message]:
        """From the first that holds a calibration: a driver may start without one."""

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

    def _check_pairing(self, partners: dict[str, Partners], is_last: bool) -> None:
        for role, each in partners.items():
            is_over = is_last or each.exhausted
            if each.paired or not (is_over or each.missed > HOPELESS):
                continue
            tolerance, gap = self._reading.tolerance * 1e3, each.smallest_gap / 1e6
            cause = (
                f"stamps are at least {gap:.1f} ms apart, and --tolerance is {tolerance:g}"
                if gap > tolerance
                else "the frames' stamps do not advance"
            )
            which = "its messages" if is_over else f"its first {HOPELESS} messages"
            problem = (
                f"on {getattr(self._roles, role).name}, none of {which} pairs with a frame: {cause}"
            )
            if role in ("truth", "recorded"):
                raise InputError(f"{self._bag.path}: {problem}")
            if is_last:
                self._bag.warn(problem)
