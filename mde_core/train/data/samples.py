"""Training samples: frames in the model's view, cached on disk so that steps are cheap."""

import hashlib
import os
import shutil
from pathlib import Path

import msgspec
import numpy as np

from mde_core.io.sources import sequence
from mde_core.io.sources.clip import Clip
from mde_core.train.data.preparing import Preparation, Summary
from mde_core.train.data.records import RecordFile
from mde_core.train.data.teacher import load_teacher
from mde_core.utils.arrays import Array
from mde_core.utils.files.folders import appearing_whole
from mde_core.view.model_view import ViewKind

RECORDS, SUMMARIES = "samples.npy", "clips.json"


class Samples:
    def __init__(
        self,
        clips: list[Clip],
        size: int,
        kind: ViewKind,
        cache_root: Path,
        teacher: Path | None = None,
    ) -> None:
        """A `teacher` model labels the frames."""
        self.clips = clips
        self.fingerprint = _fingerprint(clips, f"{size} {kind}", teacher)
        cache = cache_root / self.fingerprint
        if not cache.exists():
            _build(cache, clips, size, kind, teacher)
        self._records = RecordFile(cache / RECORDS)
        self.record = self._records.record
        self.summaries = msgspec.json.decode((cache / SUMMARIES).read_bytes(), type=list[Summary])
        self._usable = np.array([row for clip in self.summaries for row in clip.usable], int)
        if any(clip.problems for clip in self.summaries):
            shutil.rmtree(cache)  # The cure may be one that the fingerprint does not see.

    def __len__(self) -> int:
        return len(self._usable)

    def records(self, indices: Array) -> Array:
        return self._records.read(self._usable[indices])

    def examples(self) -> Array:
        """A few records from all over the set, to look at."""
        return self.records(np.linspace(0, len(self) - 1, min(len(self), 6)).astype(int))


def _build(cache: Path, clips: list[Clip], size: int, kind: ViewKind, teacher: Path | None) -> None:
    backend = load_teacher(teacher) if teacher else None
    count = sum(len(clip.images) for clip in clips)
    labelled = bool(teacher) or any(clip.labels for clip in clips)
    instruments = any(
        sequence.part(clip.folder, sequence.INSTRUMENT).is_dir() for clip in clips if clip.labels
    )
    with appearing_whole(cache) as folder:
        records = RecordFile.create(folder / RECORDS, count, size, labelled, instruments)
        summaries = Preparation(records, size, kind, backend)(clips)
        (folder / SUMMARIES).write_bytes(msgspec.json.encode(summaries, enc_hook=float))


def _fingerprint(clips: list[Clip], view: str, teacher: Path | None) -> str:
    """Changes whenever a file that the samples come from does."""
    digest = hashlib.sha256(view.encode())
    for clip in clips:
        unit = sequence.label_unit_file(clip.labels[0]) if clip.labels else None
        for path in (teacher, clip.camera_file, unit, *clip.images, *(clip.labels or ())):
            if path and path.exists():
                status = path.stat()
                digest.update(os.fsencode(f"{path.name} {status.st_size} {status.st_mtime_ns}"))
    return digest.hexdigest()[:16]
