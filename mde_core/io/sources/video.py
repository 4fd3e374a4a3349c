"""Videos as sources of frames: a file, a sequence folder's `video.mp4`, or a TIFF with pages."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from mde_core.io.sources import sequence
from mde_core.io.sources.labels import SequenceLabels, list_labels
from mde_core.io.sources.seekable import SeekableSource
from mde_core.io.sources.source import (
    FrameSource,
    InputFrame,
    LeftOut,
    Loader,
    ReaderOptions,
    frame_name,
)
from mde_core.io.video.container import DEFAULT_FRAME_RATE, VideoReader
from mde_core.utils.arrays import Array
from mde_core.utils.errors import InputError
from mde_core.utils.files.images import decode_colour
from mde_core.utils.files.tiff import TiffPages


class VideoSource(SeekableSource):
    """A video file, or a sequence folder with one. There, `depth/N.png` is frame N's label."""

    def __init__(self, path: Path, options: ReaderOptions) -> None:
        is_folder = path.is_dir()
        self._file = path / sequence.VIDEO if is_folder else path
        self._video = video = VideoReader(self._file)
        labels, self._unmatched_labels = None, 0
        if is_folder and options.truth:
            labels = SequenceLabels.find(path, list(map(frame_name, range(video.count))), options)
            present = list_labels(sequence.part(path, sequence.DEPTH))
            self._unmatched_labels = len(present) - len(labels.depth)
        camera_file = sequence.camera_file(path) if is_folder else None
        super().__init__(path, video.count, options, labels, camera_file)
        self.frame_rate, self.pixel_aspect = video.frame_rate, video.pixel_aspect
        # Each frame's number in the file, which differs from its own after `select`.
        self._stored: Array = np.arange(video.count)
        self._keep(range(video.count))

    def times(self) -> Array:
        return self._times

    def warnings(self) -> list[str]:
        warnings = ["the video was cut short: it ends within a packet"] * self._video.is_unfinished
        if self._unmatched_labels:
            warnings.append(
                f"{self._unmatched_labels} files in depth/ are named after no frame of the video, "
                f"which has frames 0 to {self._video.count - 1}"
            )
        return warnings

    def frame_files(self) -> list[Path]:
        return [self._file]

    def describe(self, number: int) -> str:
        return f"{self._file}, frame {self._stored[number]}"

    def _keep(self, numbers: Sequence[int]) -> None:
        timeline, self._stored = self._video.timeline, self._stored[list(numbers)]
        self._times = np.interp(self._stored, timeline.numbers, timeline.seconds)
        self.lost = np.flatnonzero(~np.isin(self._stored, timeline.numbers)).tolist()

    def _is_skipped(self, frame: InputFrame | LeftOut) -> bool:
        """Unlike a damaged image file, a damaged frame of a video is nothing a user can mend."""
        return isinstance(frame, LeftOut)

    def _loaders_of(self, numbers: Sequence[int]) -> Iterator[Loader]:
        own = dict(zip(self._stored[list(numbers)].tolist(), numbers, strict=True))
        for stored, pixels in self._video.frames(list(own)):
            yield partial(self._load, own[stored], stored, pixels)

    def _load(self, number: int, stored: int, pixels: Array | str) -> InputFrame | LeftOut:
        if isinstance(pixels, str):
            return LeftOut(number, frame_name(stored), pixels)
        frame = self._frame(number, frame_name(stored), pixels, float(self._times[number]))
        return replace(frame, restarts=stored in self._video.timeline.restarts)


class TiffStackSource(FrameSource):
    """A TIFF with pages. They have no times, so poses go to them by row."""

    frame_rate = DEFAULT_FRAME_RATE

    def __init__(self, path: Path, options: ReaderOptions) -> None:
        self._calibration = options.calibration()
        self._offsets: list[int] = []
        self._truncation = None
        with path.open("rb") as file:
            try:
                self._offsets.extend(TiffPages(file))
            except InputError as error:
                self._truncation = f"{path}: {error} after page {len(self._offsets)}"
        super().__init__(path, len(self._offsets))

    @property
    def calibrated(self) -> bool:
        return self._calibration is not None

    def _loaders(self) -> Iterator[Loader]:
        yield from (partial(self._load, number) for number in range(self.count))
        if self._truncation:
            raise InputError(self._truncation)

    def _load(self, number: int) -> InputFrame | LeftOut:
        try:
            with self.path.open("rb") as file:
                rgb = decode_colour(TiffPages(file).page(self._offsets[number]))
        except InputError as error:
            return LeftOut(number, frame_name(number), str(error))
        return InputFrame(frame_name(number), rgb, self._calibration, number=number)
