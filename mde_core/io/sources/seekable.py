"""What training needs of a frame source: frames in any order, and parts for other processes."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from mde_core.geometry.camera import Calibration
from mde_core.io.sources import sequence
from mde_core.io.sources.labels import Labels
from mde_core.io.sources.source import FrameSource, InputFrame, LeftOut, Loader, ReaderOptions
from mde_core.utils.arrays import Array
from mde_core.utils.errors import InputError


class SeekableSource(FrameSource):
    """Image or video files with one calibration, and with labels for any of the frames.

    It holds no open file, so it can be pickled. It reads no image, label or calibration until it
    is asked to, since a training set has thousands of sources.
    """

    pixel_aspect = 1.0

    def __init__(
        self,
        path: Path,
        count: int,
        options: ReaderOptions,
        labels: Labels | None = None,
        camera_file: Path | None = None,
    ) -> None:
        super().__init__(path, count)
        self.camera_file, self._options = camera_file, options
        self.labels = labels or Labels()
        self.truth_count = len(self.labels.depth)

    @abstractmethod
    def frame_files(self) -> list[Path]:
        """Return the files that hold the pixels."""

    @abstractmethod
    def describe(self, number: int) -> str:
        """Return a frame's file, or its place in one, for an error message."""

    @abstractmethod
    def _loaders_of(self, numbers: Sequence[int]) -> Iterator[Loader]:
        """Yield a loader for each of these frames that is not lost. The numbers ascend."""

    @abstractmethod
    def _keep(self, numbers: Sequence[int]) -> None:
        """Forget all but these frames, without changing anything that a copy may share."""

    @cached_property
    def calibration(self) -> Calibration | None:
        return self._options.calibration(self.camera_file, self.pixel_aspect)

    @property
    def calibrated(self) -> bool:
        return self.calibration is not None

    def files(self) -> list[Path]:
        """Return the files whose change makes a cache of the frames and their depth stale."""
        labels = self.labels.files()
        unit = sequence.label_unit_file(labels[0]) if labels else None
        return [*filter(None, (self.camera_file, unit)), *self.frame_files(), *labels]

    def select(self, numbers: Sequence[int]) -> "SeekableSource":
        """Return a source of only these frames. They keep their names, and count from 0 again.

        The numbers must ascend. Poses from a log are not carried over.
        """
        part = copy(self)
        part._keep(numbers)
        part.labels = self.labels.select(numbers)
        part.count, part.truth_count = len(numbers), len(part.labels.depth)
        part.left_out, part._poses = [], None
        return part

    def read(self, number: int) -> InputFrame:
        """Return one frame, or raise the reason why it cannot be read."""
        if not 0 <= number < self.count:
            raise IndexError(f"{self.path} has no frame {number}")
        for loader in self._loaders_of([number]):
            return self._finished(loader())
        raise InputError(f"{self.describe(number)} is lost from the recording")

    def read_all(self) -> Iterator[InputFrame | InputError]:
        """Yield each frame in order, or else its fault, so that all faults can be listed at once.

        Unlike iterating, this starts no threads.
        """
        try:
            for loader in self._loaders():
                try:
                    if not self._is_skipped(frame := loader()):
                        yield self._finished(frame)
                except InputError as error:
                    yield error
        except InputError as error:  # The file is cut short.
            yield error

    def _is_skipped(self, frame: InputFrame | LeftOut) -> bool:
        return False

    def _loaders(self) -> Iterator[Loader]:
        return self._loaders_of(range(self.count))

    def _every(self, step: int) -> Iterator[Loader]:
        return self._loaders_of(range(0, self.count, step))

    def _frame(self, number: int, name: str, rgb: Array, seconds: float | None) -> InputFrame:
        truth = self.labels.read(number) if number in self.labels.depth else None
        return InputFrame(name, rgb, self.calibration, seconds, truth=truth, number=number)

    def _finished(self, frame: InputFrame | LeftOut) -> InputFrame:
        if isinstance(frame, LeftOut):
            raise InputError(f"{self.describe(frame.number)}: {frame.reason}")
        if frame.rgb.itemsize == 1:
            return frame
        return replace(frame, rgb=self._starting_bit_depth().to_8_bit(frame.rgb))
