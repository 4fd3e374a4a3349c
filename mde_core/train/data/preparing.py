"""Turns clips into records, through the same `ViewFinder` as at inference. It loads no torch."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
from tqdm import tqdm

from mde_core.geometry.optics import Optics, lens_difference
from mde_core.io.sources import sequence
from mde_core.io.sources.clip import Clip
from mde_core.pipeline.estimator import DepthEstimator
from mde_core.runtime.backend import Backend
from mde_core.train.data.labels import resample_label, resample_region
from mde_core.train.data.records import RecordFile
from mde_core.utils.errors import MdeError
from mde_core.utils.workers import in_processes
from mde_core.view.finder import ViewFinder
from mde_core.view.model_view import ViewKind

# The cuts depend on the clip alone, so that every machine prepares the same samples.
SHORTEST_STRETCH, MOST_STRETCHES = 250, 64
WORTH_PROCESSES = 500  # Frames.
REGIONS = sequence.MASK, sequence.BOUNDARY, sequence.INSTRUMENT


@dataclass
class Summary:
    """What preparing one clip found."""

    usable: list[int]  # Rows of the record file.
    problems: list[str]
    degrees: float | None = None  # These two are the usual view's, if the clip is calibrated.
    optics: Optics | None = None


@dataclass(frozen=True)
class _Stretch:
    number: int  # Of the clip that it was cut from.
    first_row: int
    clip: Clip


@dataclass
class _Found:
    views: dict[int, tuple[float, Optics]] = field(default_factory=dict)  # By usable row.
    problems: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Preparation:
    records: RecordFile
    size: int
    kind: ViewKind
    teacher: Backend | None = None

    def __call__(self, clips: list[Clip]) -> list[Summary]:
        stretches, total = list(_stretches(clips)), sum(len(clip.images) for clip in clips)
        # A teacher uses all cores, or the GPU, by itself.
        alone = self.teacher or total < WORTH_PROCESSES
        results = map(self._fill, stretches) if alone else in_processes(self._fill, stretches)
        by_clip = [_Found() for _ in clips]
        with tqdm(desc="prepare", total=total, unit="frame", disable=not clips) as bar:
            for stretch, found in zip(stretches, results, strict=True):
                by_clip[stretch.number].views |= found.views
                by_clip[stretch.number].problems += found.problems
                bar.update(len(stretch.clip.images))
        return list(map(self._summary, clips, by_clip))

    def _fill(self, stretch: _Stretch) -> _Found:
        clip, found, middle = stretch.clip, _Found(), self.size // 2
        try:
            camera = clip.camera()
        except MdeError as error:
            return _Found(problems=[str(error)])
        if camera is None and self.kind == "equidistant":
            return _Found(problems=[f"{clip.folder / sequence.CAMERA} is missing"])
        find_view = ViewFinder(self.size, kind=self.kind)
        teacher = DepthEstimator(self.teacher) if self.teacher else None
        for index, path in enumerate(clip.images):
            try:
                rgb, depth = clip.read(index)
                kinds = REGIONS if clip.labels else ()
                regions = {kind: clip.region(index, kind, rgb.shape[:2]) for kind in kinds}
            except MdeError as error:
                found.problems.append(str(error))
                continue
            try:
                view, has_picture = find_view(rgb, camera)
                depth = teacher(rgb, camera).depth if teacher else depth
            except MdeError as error:
                found.problems.append(f"{path}: {error}")
                continue
            label = np.nan if depth is None else resample_label(depth, view)
            row, angles = stretch.first_row + index, (view.rays[0, middle], view.rays[1, :, middle])
            tool = regions.get(sequence.INSTRUMENT)
            tool_label = -1 if tool is None else resample_region(tool, view)
            image, valid = view.from_frame(rgb), view.from_frame.valid
            self.records.write(row, image, label, valid, angles, tool_label)
            if has_picture and (depth is None or np.isfinite(label).any()):
                found.views[row] = view.degrees, view.optics
        return found

    def _summary(self, clip: Clip, found: _Found) -> Summary:
        problems = list(dict.fromkeys(found.problems))
        if not (found.views and clip.camera_file):
            return Summary(list(found.views), problems)
        degrees, usual = Counter(found.views.values()).most_common(1)[0][0]
        # Where the border was mistaken, a square crop is zoomed and its scale is wrong.
        rows = [
            row
            for row, (_, optics) in found.views.items()
            if self.kind == "equidistant" or not lens_difference(optics.camera, usual.camera)
        ]
        return Summary(rows, problems, degrees, usual)


def _stretches(clips: list[Clip]) -> Iterator[_Stretch]:
    row = 0
    for number, clip in enumerate(clips):
        length = max(SHORTEST_STRETCH, -(-len(clip.images) // MOST_STRETCHES))
        for start in range(0, len(clip.images), length):
            part = slice(start, start + length)
            labels = clip.labels and clip.labels[part]
            yield _Stretch(
                number, row + start, replace(clip, images=clip.images[part], labels=labels)
            )
        row += len(clip.images)
