"""A source of frames, whatever kind of INPUT it is read from."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

from mde_core.arrays import Array
from mde_core.camera import Calibration, FieldOfView
from mde_core.errors import InputError, MdeError
from mde_core.io.pose_feeds import PoseFile
from mde_core.io.rectified import read_calibration
from mde_core.pose.track import Mounting
from mde_core.pose.tracking import Tracking
from mde_core.units import NANOSECONDS

DEFAULT_TOLERANCE = 0.010
DEFAULT_FRAME_ID = "endoscope_optical_frame"
FRAMES_AHEAD = 3


@dataclass(frozen=True)
class Reading:
    """What is wanted from an input, and what the user says about it."""

    camera_file: Path | None = None
    fov_deg: float | None = None
    truth: bool = False  # Also read true depth, its masks, and a bag's poses.
    recorded: bool = False  # Also read the depth that a node published into a bag.
    image_topic: str | None = None
    info_topic: str | None = None
    truth_topic: str | None = None
    pose_topic: str | None = None
    depth_topic: str | None = None
    tolerance: float = DEFAULT_TOLERANCE  # Seconds between the stamps of messages that pair.
    poses: str | None = (
        None  # For scale: a file, the name of one in the input's folder, or a topic.
    )
    mounting: Mounting = field(default_factory=Mounting)

    def pose_file(self, folder: Path) -> Path | None:
        candidates = (Path(self.poses), folder / self.poses) if self.poses else ()
        return next((path for path in candidates if path.is_file()), None)

    def calibration(
        self, own: Path | None = None, pixel_aspect: float = 1.0, rectified: bool = False
    ) -> Calibration | None:
        """What the user gave, or else the input's `own` file."""
        if self.fov_deg is not None:
            return FieldOfView(self.fov_deg, pixel_aspect)
        file = self.camera_file or own
        return read_calibration(file, rectified) if file else None


@dataclass(frozen=True)
class Header:
    """Times are in nanoseconds."""

    stamp: int
    logged: int  # When the recorder got the frame.
    frame_id: str

    @classmethod
    def at(cls, seconds: float) -> "Header":
        return cls(round(seconds * NANOSECONDS), round(seconds * NANOSECONDS), DEFAULT_FRAME_ID)


@dataclass(frozen=True)
class Pose:
    position: tuple[float, ...]
    quaternion: tuple[float, ...]  # x, y, z, w
    world: str  # The frame id that it is given in.


@dataclass(frozen=True)
class Truth:
    depth: Array  # Metres: NaN where unknown, and +Inf where known to be out of any range.
    mask: Array | None = None
    boundary: Array | None = None


@dataclass(frozen=True)
class InputFrame:
    name: str
    rgb: Array
    calibration: Calibration | None
    seconds: float | None = None  # From the start of a video or a bag.
    header: Header | None = None  # In a bag.
    restarts: bool = False  # Its stamp lies before the last one's.
    truth: Truth | None = None
    pose: Pose | None = None
    recorded: Array | None = None
    recorded_after: float | None = None  # Seconds from the frame's logging to that depth's.
    tracking: Tracking | None = None  # If the scale is to come from poses.


Loader = Callable[[], InputFrame]


@dataclass
class Input:
    path: Path
    count: int  # A video's container may misstate it, or give 0.
    _loaders: Callable[[], Iterator[Loader]]
    calibrated: bool
    frame_rate: float | None = None  # Images have none.
    truth_count: int = 0
    topics: dict[str, str] = field(default_factory=dict)  # By role.
    warnings: Callable[[], list[str]] = list
    is_bag: bool = False
    span: tuple[float, float] | None = None  # Of its frames' times or stamps, at the widest.
    unreadable: int = 0  # A bag's frames that the last pass left out.
    _first_fault: str = ""
    _poses: tuple[PoseFile, Mounting] | None = None

    def track_with(self, file: Path, mounting: Mounting) -> None:
        self._poses = PoseFile(file, self.count, self.span, self.is_bag), mounting

    def __iter__(self) -> Iterator[InputFrame]:
        """Frames in order. The next few are read and decoded while the caller works on this one."""
        self.unreadable, good = 0, 0
        for frame in self._tracked(self._decoded()):
            if isinstance(frame, InputFrame):
                good += 1
                yield frame
            elif self.is_bag:  # As the node does, it goes on with the next frame.
                self._first_fault = self._first_fault if self.unreadable else str(frame)
                self.unreadable += 1
            else:
                raise frame
        if not good:
            causes = "; ".join(filter(None, [self._first_fault, *self.warnings()]))
            raise InputError(f"{self.path}: no frame can be read: {causes}")

    def problems(self) -> list[str]:
        """What went wrong in the reading so far."""
        unreadable = f"{self.unreadable} unreadable frames are left out ({self._first_fault})"
        return self.warnings() + [unreadable] * bool(self.unreadable)

    def _tracked(self, frames: Iterator[InputFrame | MdeError]) -> Iterator[InputFrame | MdeError]:
        if self._poses is None:
            yield from frames
            return
        file, mounting = self._poses
        feed = file.feed(mounting)
        for index, frame in enumerate(frames):
            if isinstance(frame, InputFrame):
                own = frame.header.stamp / NANOSECONDS if frame.header else frame.seconds
                frame = replace(frame, tracking=feed.at(file.time_of(index, own)))
            yield frame

    def _decoded(self) -> Iterator[InputFrame | MdeError]:
        loaders = self._loaders()
        with ThreadPoolExecutor(1) as reader, ThreadPoolExecutor(2) as decoders:
            ahead: deque[Future[InputFrame | MdeError | None]] = deque()
            while True:
                while len(ahead) < FRAMES_AHEAD:
                    ahead.append(decoders.submit(_load, reader.submit(next, loaders, None)))
                if (frame := ahead.popleft().result()) is None:
                    return
                yield frame


def _load(upcoming: Future[Loader | None]) -> InputFrame | MdeError | None:
    loader = upcoming.result()
    try:
        return loader() if loader else None
    except MdeError as error:
        return error
