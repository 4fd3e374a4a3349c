"""Training samples: frames in the model's view, cached on disk so that steps are cheap."""

import hashlib
import os
import shutil
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from threading import Event, Lock
from typing import NoReturn

import msgspec
import numpy as np
from tqdm import tqdm

from mde_core.arrays import Array
from mde_core.errors import MdeError
from mde_core.estimator import DepthEstimator
from mde_core.io import sequence
from mde_core.io.clip import Clip
from mde_core.optics import Optics, lens_difference
from mde_core.train.labels import resample_label
from mde_core.train.teacher import load_teacher
from mde_core.view import ViewKind
from mde_core.view_finder import ViewFinder


@dataclass
class Summary:
    """What preparing one clip found."""

    usable: list[int]  # Rows of the cache.
    problems: list[str]
    degrees: float | None = None  # These two are the usual view's, if the clip is calibrated.
    optics: Optics | None = None


class Samples:
    """Frames go through the same `ViewFinder` as they do at inference."""

    def __init__(
        self,
        clips: list[Clip],
        size: int,
        kind: ViewKind,
        cache_root: Path,
        teacher: Path | None = None,
    ) -> None:
        """A `teacher` model labels the frames."""
        self.clips, self._size, self._kind = clips, size, kind
        self.fingerprint = _fingerprint(clips, f"{size} {kind}", teacher)
        cache = cache_root / self.fingerprint
        if not cache.exists():
            self._teacher = load_teacher(teacher) if teacher else None
            self._teacher_is_free, self._stopped = Lock(), Event()
            self._build(cache)
            self._teacher = None  # Training needs its memory.
        self._records = np.load(cache / "samples.npy", mmap_mode="r")
        summaries = (cache / "clips.json").read_bytes()
        self.summaries = msgspec.json.decode(summaries, type=list[Summary])
        self._usable = np.array([row for clip in self.summaries for row in clip.usable], int)
        if any(clip.problems for clip in self.summaries):
            shutil.rmtree(cache)  # The cure may be one that the fingerprint does not see.

    def __len__(self) -> int:
        return len(self._usable)

    def records(self, indices: Array) -> Array:
        """Copies, with the fields `image`, `depth` (metres, NaN unknown), `valid` and `angles`."""
        return np.asarray(self._records[self._usable[indices]])

    def examples(self) -> Array:
        """A few records from all over the set, to look at."""
        return self.records(np.linspace(0, len(self) - 1, min(len(self), 6)).astype(int))

    def _build(self, cache: Path) -> None:
        side = self._size
        labelled = self._teacher or any(clip.labels for clip in self.clips)
        record = np.dtype(
            [
                ("image", np.uint8, (side, side, 3)),
                ("depth", np.float16, (side, side) if labelled else (1, 1)),
                ("valid", bool, (side, side)),
                ("angles", np.float32, (2, side)),
            ],
            align=True,
        )
        unfinished = cache.with_suffix(".partial")
        shutil.rmtree(unfinished, ignore_errors=True)
        unfinished.mkdir(parents=True)
        starts = np.cumsum([0, *(len(clip.images) for clip in self.clips)]).tolist()
        records = np.lib.format.open_memmap(unfinished / "samples.npy", "w+", record, (starts[-1],))
        # On a full disk, writing to a mapped file that has no room yet would kill the process.
        with (unfinished / "samples.npy").open("r+b") as file:
            os.posix_fallocate(file.fileno(), 0, os.fstat(file.fileno()).st_size)
        with tqdm(desc="prepare", total=starts[-1], unit="frame", disable=not self.clips) as bar:
            pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)))
            try:
                summaries = list(pool.map(partial(self._fill, records, bar), self.clips, starts))
            finally:
                self._stopped.set()
                pool.shutdown(cancel_futures=True)
        records.flush()
        (unfinished / "clips.json").write_bytes(msgspec.json.encode(summaries, enc_hook=float))
        unfinished.rename(cache)

    def _fill(self, records: Array, bar: "tqdm[NoReturn]", clip: Clip, start: int) -> Summary:
        try:
            camera = clip.camera()
        except MdeError as error:
            return Summary([], [str(error)])
        if camera is None and self._kind == "equidistant":
            return Summary([], [f"{clip.folder / sequence.CAMERA} is missing"])
        find_view, views, problems = ViewFinder(self._size, kind=self._kind), {}, []
        teacher = DepthEstimator(self._teacher) if self._teacher else None
        for index, path in enumerate(clip.images):
            if self._stopped.is_set():
                break
            bar.update()
            try:
                rgb, depth = clip.read(index)
                for region in (sequence.MASK, sequence.BOUNDARY) if clip.labels else ():
                    clip.region(index, region, rgb.shape[:2])
            except MdeError as error:
                problems.append(str(error))
                continue
            try:
                view, has_picture = find_view(rgb, camera)
                if teacher:
                    with self._teacher_is_free:
                        depth = teacher(rgb, camera).depth
            except MdeError as error:
                problems.append(f"{path}: {error}")
                continue
            label = np.nan if depth is None else resample_label(depth, view)
            angles = view.rays[0, self._size // 2], view.rays[1, :, self._size // 2]
            records[start + index] = view.from_frame(rgb), label, view.from_frame.valid, angles
            if has_picture and (depth is None or np.isfinite(label).any()):
                views[start + index] = view.degrees, view.optics
        if not views or camera is None:
            return Summary(list(views), problems)
        degrees, usual = Counter(views.values()).most_common(1)[0][0]
        # Where the border was mistaken, a square crop is zoomed and its scale is wrong.
        rows = [
            row
            for row, (_, optics) in views.items()
            if self._kind == "equidistant" or not lens_difference(optics.camera, usual.camera)
        ]
        return Summary(rows, problems, degrees, usual)


def _fingerprint(clips: list[Clip], view: str, teacher: Path | None) -> str:
    """Changes whenever a file that the samples come from does."""
    digest = hashlib.sha256(view.encode())
    for clip in clips:
        for path in (teacher, clip.camera_file, *clip.images, *(clip.labels or ())):
            if path and path.exists():
                status = path.stat()
                digest.update(os.fsencode(f"{path.name} {status.st_size} {status.st_mtime_ns}"))
    return digest.hexdigest()[:16]
