"""Turns frames into records, through the same `Preprocessor` as at inference. It loads no torch."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import cv2
import numpy as np
from tqdm import tqdm

from mde_core.geometry.optics import Optics, lens_difference
from mde_core.geometry.warp import pixel_map, sample_mask
from mde_core.io.sources import sequence
from mde_core.io.sources.labels import on_grid
from mde_core.io.sources.seekable import SeekableSource
from mde_core.io.sources.source import Truth
from mde_core.pipeline.estimator import DepthEstimator
from mde_core.runtime.backend import Backend
from mde_core.train.data.records import RecordFile
from mde_core.utils.arrays import Array
from mde_core.utils.errors import MdeError
from mde_core.utils.workers import in_processes
from mde_core.view.content.framing import Framing
from mde_core.view.model_view import ModelView, ViewKind
from mde_core.view.preprocessing import Preprocessed, Preprocessor

# The cuts depend on the source alone, so that every machine prepares the same samples.
SHORTEST_STRETCH, MOST_STRETCHES = 250, 64
WORTH_PROCESSES = 500  # Frames.
DEPTH_EDGE = 1.25  # Neighbouring labels further apart than this ratio lie on two surfaces.


@dataclass
class Summary:
    """What preparing one source found."""

    usable: list[int]  # Rows of the record file.
    problems: list[str]
    degrees: float | None = None  # These two are the usual view's, if the source is calibrated.
    optics: Optics | None = None


@dataclass(frozen=True)
class _Stretch:
    """The part of a source that one worker prepares at a time."""

    source_index: int
    first_row: int
    frames: SeekableSource


@dataclass
class _Found:
    views: dict[int, tuple[float, Optics]] = field(default_factory=dict)  # By usable row.
    problems: list[str] = field(default_factory=list)


def sample_numbers(source: SeekableSource) -> Sequence[int]:
    """Return the frames that become samples: those with a label, or all if there are no labels."""
    return sorted(source.labels.depth) or range(source.count)


@dataclass(frozen=True)
class Preparation:
    """Writes one record for each sample of some sources, in worker processes if there are many."""

    records: RecordFile
    size: int
    kind: ViewKind
    teacher: Backend | None = None

    def __call__(self, sources: list[SeekableSource]) -> list[Summary]:
        stretches = list(_stretches(sources))
        total = sum(stretch.frames.count for stretch in stretches)
        # A teacher uses all cores, or the GPU, by itself.
        alone = self.teacher or total < WORTH_PROCESSES
        results = map(self._fill, stretches) if alone else in_processes(self._fill, stretches)
        by_source = [_Found() for _ in sources]
        with tqdm(desc="prepare", total=total, unit="frame", disable=not sources) as bar:
            for stretch, found in zip(stretches, results, strict=True):
                by_source[stretch.source_index].views |= found.views
                by_source[stretch.source_index].problems += found.problems
                bar.update(stretch.frames.count)
        return list(map(self._summary, sources, by_source))

    def _fill(self, stretch: _Stretch) -> _Found:
        source, found = stretch.frames, _Found()
        try:
            if not source.calibrated and self.kind == "equidistant":
                return _Found(problems=[f"{source.path / sequence.CAMERA} is missing"])
        except MdeError as error:
            return _Found(problems=[str(error)])
        preprocess = Preprocessor(self.size, Framing(), self.kind)
        teacher = DepthEstimator(self.teacher) if self.teacher else None
        for frame in source.read_all():
            if isinstance(frame, MdeError):
                found.problems.append(str(frame))
                continue
            row = stretch.first_row + frame.number
            try:
                ready = preprocess.warp(frame.rgb, frame.calibration)
                truth = (
                    Truth(teacher(frame.rgb, frame.calibration).depth) if teacher else frame.truth
                )
                is_usable = self._write(row, ready, truth)
            except MdeError as error:
                found.problems.append(f"{source.describe(frame.number)}: {error}")
                continue
            if is_usable and not ready.refusal:
                found.views[row] = ready.view.degrees, ready.view.optics
        return found

    def _write(self, row: int, ready: Preprocessed, truth: Truth | None) -> bool:
        """Write one record. Return False if it has a label, and no depth in that is known."""
        view = ready.view
        label = np.nan if truth is None else _resample_depth(truth.depth, view)
        tool = truth.instrument if truth else None
        tool_label = -1 if tool is None else sample_mask(tool, _pixel_map(view, tool.shape))
        angles = view.rays[0, self.size // 2], view.rays[1, :, self.size // 2]
        self.records.write(row, ready.image, label, view.from_frame.valid, angles, tool_label)
        return truth is None or bool(np.isfinite(label).any())

    def _summary(self, source: SeekableSource, found: _Found) -> Summary:
        problems = list(dict.fromkeys(found.problems))
        if not (found.views and source.camera_file):
            return Summary(list(found.views), problems)
        degrees, usual = Counter(found.views.values()).most_common(1)[0][0]
        # Where the border was mistaken, a square crop is zoomed and its scale is wrong.
        rows = [
            row
            for row, (_, optics) in found.views.items()
            if self.kind == "equidistant" or not lens_difference(optics.camera, usual.camera)
        ]
        return Summary(rows, problems, degrees, usual)


def _stretches(sources: list[SeekableSource]) -> Iterator[_Stretch]:
    row = 0
    for index, source in enumerate(sources):
        numbers = sample_numbers(source)
        length = max(SHORTEST_STRETCH, -(-len(numbers) // MOST_STRETCHES))
        for start in range(0, len(numbers), length):
            yield _Stretch(index, row + start, source.select(numbers[start : start + length]))
        row += len(numbers)


def _resample_depth(depth: Array, view: ModelView) -> Array:
    """Carry a label from its own grid into the model's view.

    It is interpolated within one surface only. At edges and holes, the nearest label is taken.
    """
    content = on_grid(view.content, depth.shape, "the image and its label")
    table = _pixel_map(view, depth.shape)
    known = np.where(content & np.isfinite(depth), depth, np.float32(0))
    kernel = np.ones((3, 3), np.uint8)
    smooth = cv2.dilate(known, kernel) < DEPTH_EDGE * cv2.erode(known, kernel)
    nearest = cv2.remap(known, table, None, cv2.INTER_NEAREST)
    linear = cv2.remap(known, table, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
    label = np.where(sample_mask(smooth, table), linear, nearest)
    return np.where(label > 0, label, np.nan)


@lru_cache(maxsize=32)
def _pixel_map(view: ModelView, label_shape: tuple[int, ...]) -> Array:
    height, width = label_shape
    source = view.source
    is_same = (source.width, source.height) == (width, height)
    return pixel_map(view.camera, source if is_same else source.resized(width, height))
