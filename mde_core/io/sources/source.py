"""The protocol of a frame source. Inference, evaluation and training all read through it."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from pathlib import Path

from mde_core.geometry.camera import Calibration, Camera, FieldOfView
from mde_core.geometry.pose import StampedPose, Tracking
from mde_core.geometry.pose_buffer import HandEye
from mde_core.io.depth_unit import DepthUnit
from mde_core.io.messages.fields import Header
from mde_core.io.trajectories.feeds import PoseLog
from mde_core.io.trajectories.matching import Timeline
from mde_core.io.trajectories.options import PoseLogOptions
from mde_core.io.video.container import DEFAULT_FRAME_RATE
from mde_core.utils.arrays import Array
from mde_core.utils.errors import InputError
from mde_core.utils.files.bit_depth import BitDepth
from mde_core.utils.program import stop_if_asked
from mde_core.utils.units import NANOSECONDS

DEFAULT_TOLERANCE = 0.010
FRAMES_AHEAD = 3
FRAMES_FOR_BIT_DEPTH = 16
LOST, RUNS_SHOWN = "lost from the recording", 5


@dataclass(frozen=True)
class ReaderOptions:
    """What is wanted from an input, and what the user says about it."""

    camera_file: Path | None = None
    fov_deg: float | None = None
    truth: bool = False  # Also read true depth, its masks, and a bag's poses.
    instruments: bool = False  # Also read a sequence's instrument masks.
    recorded: bool = False  # Also read the depth that a node published into a bag.
    image_topic: str | None = None
    info_topic: str | None = None
    truth_topic: str | None = None
    pose_topic: str | None = None
    depth_topic: str | None = None
    tolerance: float = DEFAULT_TOLERANCE  # Seconds between the stamps of messages that pair.
    # The poses that set the scale: a file, the name of one in the input's folder, or a topic.
    poses: str | None = None
    pose_frame: str = ""  # With this, `poses` is a bag's TF topic.
    world_frame: str = ""
    hand_eye: HandEye = field(default_factory=HandEye)
    pose_log: PoseLogOptions = field(default_factory=PoseLogOptions)
    depth_unit: DepthUnit | None = None  # Of the true depth.

    def pose_file(self, folder: Path) -> Path | None:
        """Return the file that `poses` names, if there is one."""
        candidates = (Path(self.poses), folder / self.poses) if self.poses else ()
        return next((path for path in candidates if path.is_file()), None)

    def calibration(
        self, own: Path | None = None, pixel_aspect: float = 1.0, rectified: bool = False
    ) -> Calibration | None:
        """Return the calibration that the user gave, or else that in the input's `own` file."""
        if self.fov_deg is not None:
            return FieldOfView(self.fov_deg, pixel_aspect)
        file = self.camera_file or own
        return Camera.from_yaml(file, rectified) if file else None


@dataclass(frozen=True)
class Truth:
    """A frame's ground truth, as H x W arrays. Its size may differ from the image's."""

    depth: Array  # Metres: NaN where unknown, and +Inf where known to be out of any range.
    mask: Array | None = None
    boundary: Array | None = None
    instrument: Array | None = None


@dataclass(frozen=True)
class InputFrame:
    """An H x W x 3 uint8 RGB image, and all that its source knows about it."""

    name: str
    rgb: Array
    calibration: Calibration | None
    seconds: float | None = None  # From the start of a video or a bag.
    header: Header | None = None  # In a bag.
    restarts: bool = False  # Its stamp lies before the last one's.
    truth: Truth | None = None
    pose: StampedPose | None = None  # The true pose, from a bag.
    recorded: Array | None = None
    recorded_after: float | None = None  # Seconds from the frame's logging to that depth's.
    tracking: Tracking | None = None  # If the scale is to come from poses.
    number: int = 0  # Its place in the input, which frames that are left out count towards.
    conversion: int | None = None  # Only from a loader: what `rgb` still needs to be RGB.

    @property
    def time(self) -> float:
        """The best time known, in seconds: its stamp, its own, its pose's, or that at 30 Hz."""
        if self.header:
            return self.header.stamp / NANOSECONDS
        if self.seconds is not None:
            return self.seconds
        return self.tracking.seconds if self.tracking else self.number / DEFAULT_FRAME_RATE


@dataclass(frozen=True)
class LeftOut:
    """A run of frames that are lost or cannot be read, and so get no depth."""

    number: int  # This and the name are the first frame's.
    name: str
    reason: str
    count: int = 1
    header: Header | None = None  # In a bag.


# It decodes one frame, in any thread. The source then reduces 16-bit pixels to 8 bits.
Loader = Callable[[], InputFrame | LeftOut]


def file_for(source: "FrameSource", path: Path) -> Path:
    """Return the file that a path names: itself, or else one in the input's own folder."""
    own = source.path / path
    return own if own.is_file() and not path.is_file() else path


def frame_name(number: int) -> str:
    return f"{number:06d}"


class FrameSource(ABC):
    """The frames of one recording. Each format has a subclass, and `factory` chooses it."""

    frame_rate: float | None = None  # In hertz. Still images have none.
    truth_count = 0  # How many true depth images it holds.
    is_bag = False
    is_stamped = False  # Whether `times` are an outside clock's, and not from the first frame.
    lost: Sequence[int] = ()  # The numbers of the frames that a video has no trace of.
    unchecked_unit: str | None = None  # The truth's assumed unit, if that is still to be checked.

    def __init__(self, path: Path, count: int) -> None:
        self.path = path
        self.count = count  # With the frames that are left out.
        self.topics: dict[str, str] = {}  # A bag's, by role.
        self.left_out: list[LeftOut] = []  # By the last pass.
        self._poses: PoseLog | None = None

    @property
    @abstractmethod
    def calibrated(self) -> bool:
        """Whether the frames come with a calibration."""

    @abstractmethod
    def _loaders(self) -> Iterator[Loader]:
        """Yield a loader for each frame that is not lost, in order."""

    def times(self) -> Array | None:
        """Return each frame's time in seconds, by its number, if the format has times."""
        return None

    def frame_names(self) -> list[str]:
        """Return each frame's name, by its number."""
        return [frame_name(number) for number in range(self.count)]

    def warnings(self) -> list[str]:
        """Return what is wrong with the recording as a whole."""
        return []

    @property
    def unreadable(self) -> int:
        """How many frames the last pass left out."""
        return sum(run.count for run in self.left_out)

    def timeline(self) -> Timeline:
        return Timeline(self.count, self.times(), self.lost, self.is_stamped)

    def track_with(self, file: Path, options: ReaderOptions) -> None:
        """Give each frame its pose from a log file."""
        self._poses = PoseLog(file, self.timeline(), options.hand_eye, options.pose_log)

    @property
    def has_tracking(self) -> bool:
        """Whether the frames come with poses for their scale."""
        return self._poses is not None or "tracking" in self.topics

    def __iter__(self) -> Iterator[InputFrame]:
        """Yield the frames in order. The next few are decoded while the caller works on this one.

        As the node does, it goes on after a frame that cannot be read.
        """
        yield from (frame for frame in self.with_unreadable() if isinstance(frame, InputFrame))

    def with_unreadable(self) -> Iterator[InputFrame | LeftOut]:
        """As iterating, but also yield each frame that is there and cannot be read."""
        self.left_out, expected = [], 0
        for frame in self._decoded():
            self._leave_out(LeftOut(expected, frame_name(expected), LOST, frame.number - expected))
            expected = frame.number + 1
            if isinstance(frame, LeftOut):
                self._leave_out(frame)
            elif self._poses:
                frame = replace(frame, tracking=self._poses.tracking(frame.number))
            yield frame
        self._leave_out(LeftOut(expected, frame_name(expected), LOST, self.count - expected))
        if self.unreadable >= self.count:
            causes = [run.reason for run in self.left_out[:1] if run.reason != LOST]
            causes = [*causes, *self.warnings()] or ["it may be damaged"]
            raise InputError(f"{self.path}: no frame can be read: {'; '.join(causes)}")

    def problems(self) -> list[str]:
        """Return the warnings, and a summary of the frames that were left out."""
        runs = [
            f"{run.name}{f' and the next {run.count - 1}' * (run.count > 1)}: {run.reason}"
            for run in self.left_out[:RUNS_SHOWN]
        ] + ["..."] * (len(self.left_out) > RUNS_SHOWN)
        summary = f"{self.unreadable} unreadable frames are left out ({'; '.join(runs)})"
        return self.warnings() + [summary] * bool(runs)

    def _leave_out(self, run: LeftOut) -> None:
        if run.count < 1:
            return
        last = self.left_out[-1] if self.left_out else None
        if last and last.reason == run.reason and last.number + last.count == run.number:
            self.left_out[-1] = replace(last, count=last.count + run.count)
        else:
            self.left_out.append(run)

    def _decoded(self) -> Iterator[InputFrame | LeftOut]:
        loaders, bit_depth = self._loaders(), None
        with ThreadPoolExecutor(1) as reader, ThreadPoolExecutor(2) as decoders:
            ahead: deque[Future[InputFrame | LeftOut | None]] = deque()
            while True:
                stop_if_asked()
                while len(ahead) < FRAMES_AHEAD:
                    ahead.append(decoders.submit(_load, reader.submit(next, loaders, None)))
                if (frame := ahead.popleft().result()) is None:
                    return
                if isinstance(frame, InputFrame):
                    if frame.rgb.itemsize > 1 and bit_depth is None:
                        # Only the reader's thread may go through the file.
                        bit_depth = reader.submit(self._starting_bit_depth).result()
                    rgb = (bit_depth or BitDepth()).to_rgb(frame.rgb, frame.conversion)
                    frame = replace(frame, rgb=rgb, conversion=None)
                yield frame

    def _starting_bit_depth(self) -> BitDepth:
        return deepcopy(self._sampled_bit_depth)

    @cached_property
    def _sampled_bit_depth(self) -> BitDepth:
        """The bit depth of frames from all over the recording, since its first may be dim."""
        bit_depth = BitDepth()
        with suppress(InputError):  # The pass itself reports a file that is cut short.
            for loader in self._every(-(-self.count // FRAMES_FOR_BIT_DEPTH)):
                with suppress(InputError):
                    if isinstance(frame := loader(), InputFrame):
                        bit_depth.to_8_bit(frame.rgb)
        return bit_depth

    def _every(self, step: int) -> Iterator[Loader]:
        return islice(self._loaders(), 0, None, step)


def _load(upcoming: Future[Loader | None]) -> InputFrame | LeftOut | None:
    loader = upcoming.result()
    return loader() if loader else None
