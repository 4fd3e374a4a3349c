"""Works out which of a bag's topics is which, and lists the choices when it is unsure."""

import re
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from mde_core.io.bag.files import Topic
from mde_core.io.bag.reader import Bag
from mde_core.io.messages import fields
from mde_core.io.messages.depth import holds_depth
from mde_core.io.messages.poses import POSE_TYPE_NAMES, POSE_TYPES
from mde_core.io.messages.topics import NAMESPACE, STATUS, TYPES
from mde_core.io.sources.source import ReaderOptions
from mde_core.utils.errors import InputError

PICTURES = (fields.IMAGE, fields.COMPRESSED_IMAGE)
NONE = "none"
WORD = "(?<![a-z])({})(?![a-z])"
TRUTH_WORDS = re.compile(f"(?i)truth|{WORD.format('gt|true|ct|sim|simulated|reference')}")
ESTIMATE_WORDS = re.compile(r"(?i)pred|estimat|infer|depth_anything|midas|mono_?depth|depth_?net")


@dataclass(frozen=True)
class Roles:
    """The topic for each purpose. `pose` is the true pose, and `tracking` sets the scale."""

    image: Topic | None = None
    info: Topic | None = None
    truth: Topic | None = None
    mask: Topic | None = None
    boundary: Topic | None = None
    pose: Topic | None = None
    recorded: Topic | None = None
    tracking: Topic | None = None


def choose_topics(bag: Bag, options: ReaderOptions) -> Roles:
    return _Chooser(bag, options).roles()


def info_beside(bag: Bag, topic: Topic) -> Topic | None:
    """Return the CameraInfo topic that belongs to an image topic by ROS's conventions."""
    names = (f"{_base(topic)}/camera_info", f"{_parent(topic)}/camera_info")
    infos = (Topic(name, fields.CAMERA_INFO) for name in names)
    return next((info for info in infos if bag.counts[info]), None)


def _base(topic: Topic) -> str:
    """Return a topic's name without image_transport's suffix."""
    return re.sub(r"/compressed(Depth)?$", "", topic.name)


def _parent(topic: Topic) -> str:
    return _base(topic).rpartition("/")[0]


def _leaf(topic: Topic) -> str:
    return _base(topic).rpartition("/")[2]


class _Chooser:
    def __init__(self, bag: Bag, options: ReaderOptions) -> None:
        self._bag, self._options = bag, options
        self._topics = sorted(topic for topic, count in bag.counts.items() if count)
        self._pictures = self._of_type(*PICTURES)
        self._depths = [topic for topic in self._pictures if self._holds_depth(topic)]
        names = {topic.name for topic in self._topics}
        node_outputs = [f"/{name}" for name in (STATUS, "depth/preview", "rect/depth")]
        nodes = {NAMESPACE} | {
            name.removesuffix(end) for name in names for end in node_outputs if name.endswith(end)
        }
        self._from_nodes = {f"{node}/{name}" for node in nodes for name in TYPES}

    def roles(self) -> Roles:
        options = self._options
        image = self._image(optional=options.recorded)
        truth = self._truth(image) if options.truth else None
        recorded = self._recorded(truth) if options.recorded else None
        needs_info = image and options.camera_file is None and options.fov_deg is None
        return Roles(
            image=image,
            info=self._info(image) if image and needs_info else None,
            truth=truth,
            mask=self._region("mask", truth) if truth else None,
            boundary=self._region("boundary", truth) if truth else None,
            pose=self._pose() if options.truth else None,
            recorded=recorded,
            tracking=self._tracking(options.poses) if options.poses else None,
        )

    def _image(self, optional: bool) -> Topic | None:
        if given := self._options.image_topic:
            return self._named(given, self._pictures, "image")
        cameras = [
            topic
            for topic in self._pictures
            if topic not in self._depths
            and _base(topic) not in self._from_nodes
            and _leaf(topic) not in ("mask", "boundary")
        ]
        if not cameras and not optional:
            raise InputError(f"no image topic. Its topics: {self._bag.listing()}")
        return self._only(cameras, "the scope's images", "--image-topic")

    def _info(self, image: Topic) -> Topic | None:
        infos = self._of_type(fields.CAMERA_INFO)
        if given := self._options.info_topic:
            return self._named(given, infos, "CameraInfo")
        if beside := info_beside(self._bag, image):
            return beside
        taken = {info_beside(self._bag, topic) for topic in self._pictures}
        free = [info for info in infos if info not in taken and info.name not in self._from_nodes]
        return self._only(free, f"the calibration of {image.name}", "--info-topic")

    def _truth(self, image: Topic | None) -> Topic | None:
        """A model's own output must never pass for the truth."""
        if given := self._options.truth_topic:
            return None if given == NONE else self._named(given, self._pictures, "depth")
        recorded = f"/{(self._options.depth_topic or '').strip('/')}"
        depths = [
            topic
            for topic in self._depths
            if _base(topic) not in {*self._from_nodes, recorded}
            and topic.name != recorded
            and not ESTIMATE_WORDS.search(topic.name)
            and _leaf(topic) != "uncertainty"
        ]
        declared = [topic for topic in depths if TRUTH_WORDS.search(topic.name)]
        truth = self._only(declared or depths, "the true depth", "--truth-topic (or none)")
        if truth and self._may_be_a_models(truth, image):
            raise InputError(
                f"{truth.name} may be the true depth, or a depth node's output. Give "
                f"--truth-topic {truth.name} for the first, or --truth-topic none"
            )
        return truth

    def _may_be_a_models(self, depth: Topic, image: Topic | None) -> bool:
        if "32fc1" not in self._encoding(depth) or re.search(
            f"(?i)truth|{WORD.format('gt')}", depth.name
        ):
            return False
        if TRUTH_WORDS.search(depth.name):  # Such as the node itself, in a simulation's namespace.
            return _base(depth).endswith(f"{NAMESPACE}/depth")
        # An RGB-D camera, real or simulated, has both topics under one name.
        is_cameras = (
            image and depth.name.strip("/").split("/")[0] == image.name.strip("/").split("/")[0]
        )
        return not is_cameras or _leaf(depth) == "depth"

    def _recorded(self, truth: Topic | None) -> Topic | None:
        if given := self._options.depth_topic:
            return self._named(given, self._pictures, "depth")
        depths = [
            topic
            for topic in self._depths
            if not (truth and _base(topic) == _base(truth))
            and not _base(topic).endswith(("/rect/depth", "/uncertainty"))
            and not TRUTH_WORDS.search(topic.name)
        ]
        if not depths:
            raise InputError(f"no recorded depth. Its topics: {self._bag.listing()}")
        ours = [topic for topic in depths if _base(topic) in self._from_nodes]
        return self._only(ours or depths, "the recorded depth", "--depth-topic")

    def _region(self, leaf: str, truth: Topic) -> Topic | None:
        """Find a mask only in a namespace of truth: beside a camera, it may be a node's output."""
        name = f"{_parent(truth)}/{leaf}"
        found = [topic for topic in self._pictures if _base(topic) == name]
        return found[0] if found and TRUTH_WORDS.search(name) else None

    def _pose(self) -> Topic | None:
        if given := self._options.pose_topic:
            return None if given == NONE else self._named_pose(given)
        try:
            # The other types are mostly estimates, such as the node's own.
            return self._only(self._of_type(fields.POSE), "the camera's pose", "--pose-topic")
        except InputError as error:  # No score depends on it.
            self._bag.warn(f"poses are left out: {error}")
            return None

    def _tracking(self, name: str) -> Topic:
        trees = self._of_type(fields.TF_MESSAGE)
        if self._options.pose_frame:
            return self._named(name, trees, "TF")
        if any(topic.name.strip("/") == name.strip("/") for topic in trees):
            raise InputError(f"{name} holds a tree of frames; name the scope's with --pose-frame")
        return self._named_pose(name)

    def _named_pose(self, name: str) -> Topic:
        return self._named(name, self._of_type(*POSE_TYPES), POSE_TYPE_NAMES)

    def _only(self, topics: list[Topic], role: str, option: str) -> Topic | None:
        if len({_base(topic) for topic in topics}) > 1:
            choices = ", ".join(f"{each.name} ({self._bag.counts[each]})" for each in topics)
            raise InputError(f"several topics could be {role}: {choices}. Choose with {option}")
        # Of one camera's transports the raw one is best, unless the recorder lost much of it.
        return max(
            topics,
            key=lambda topic: self._bag.counts[topic] * (1 if topic.type == fields.IMAGE else 0.9),
            default=None,
        )

    def _named(self, name: str, topics: list[Topic], kind: str) -> Topic:
        for spelling in (lambda topic: topic.name, _base):
            for topic in topics:
                if spelling(topic).strip("/") == name.strip("/"):
                    return topic
        choices = ", ".join(topic.name for topic in topics) or "none"
        raise InputError(f"no {kind} messages on {name}. The choices: {choices}")

    def _of_type(self, *types: str) -> list[Topic]:
        return [topic for topic in self._topics if topic.type in types]

    def _holds_depth(self, topic: Topic) -> bool:
        encoding = self._encoding(topic)
        return holds_depth(encoding) or ("mono16" in encoding and "depth" in topic.name.lower())

    def _encoding(self, topic: Topic) -> str:
        for stored in islice(self._bag.messages(topic), 10):
            with suppress(InputError):
                message = stored.read()
                return str(
                    message.encoding if topic.type == fields.IMAGE else message.format
                ).lower()
        return ""
