"""Training samples: frames in the model's view, cached on disk so that steps are cheap."""

import hashlib
import os
import shutil
from pathlib import Path

import msgspec
import numpy as np
import torch

from mde_core.io.sources import sequence
from mde_core.io.sources.seekable import SeekableSource
from mde_core.model.weights import load_network
from mde_core.runtime.backend import Backend
from mde_core.runtime.choice import load_backend
from mde_core.runtime.model_files import model_file
from mde_core.runtime.torch_backend import TorchBackend
from mde_core.train.data.preparing import Preparation, Summary, sample_numbers
from mde_core.train.data.records import RecordFile
from mde_core.train.run import RECORDS
from mde_core.utils.arrays import Array
from mde_core.utils.files.folders import appearing_whole
from mde_core.view.model_view import ViewKind

SUMMARIES = "clips.json"


class Samples:
    """The usable frames of some sources, prepared once and then read by index."""

    def __init__(
        self,
        sources: list[SeekableSource],
        size: int,
        kind: ViewKind,
        cache_root: Path,
        teacher: Path | None = None,
    ) -> None:
        """A `teacher` model labels the frames."""
        self.sources = sources
        self.fingerprint = _fingerprint(sources, f"{size} {kind}", teacher)
        cache = cache_root / self.fingerprint
        if not cache.exists():
            _build(cache, sources, size, kind, teacher)
        self._records = RecordFile(cache / RECORDS)
        self.record = self._records.record
        self.summaries = msgspec.json.decode((cache / SUMMARIES).read_bytes(), type=list[Summary])
        self._usable = np.array([row for each in self.summaries for row in each.usable], int)
        if any(each.problems for each in self.summaries):
            shutil.rmtree(cache)  # The cure may be one that the fingerprint does not see.

    def __len__(self) -> int:
        return len(self._usable)

    def records(self, indices: Array) -> Array:
        return self._records.read(self._usable[indices])

    def examples(self) -> Array:
        """Return a few records from all over the set, to look at."""
        return self.records(np.linspace(0, len(self) - 1, min(len(self), 6)).astype(int))


def _build(
    cache: Path, sources: list[SeekableSource], size: int, kind: ViewKind, teacher: Path | None
) -> None:
    backend = _load_teacher(teacher) if teacher else None
    count = sum(len(sample_numbers(source)) for source in sources)
    labelled = [source.path for source in sources if source.truth_count]
    instruments = any(sequence.part(folder, sequence.INSTRUMENT).is_dir() for folder in labelled)
    with appearing_whole(cache) as folder:
        has_depth = bool(teacher or labelled)
        records = RecordFile.create(folder / RECORDS, count, size, has_depth, instruments)
        summaries = Preparation(records, size, kind, backend)(sources)
        (folder / SUMMARIES).write_bytes(msgspec.json.encode(summaries, enc_hook=float))


def _fingerprint(sources: list[SeekableSource], view: str, teacher: Path | None) -> str:
    """Return a digest that changes with the frames, labels, calibrations and teacher."""
    digest = hashlib.sha256(view.encode())
    for source in sources:
        for path in (teacher, *source.files()):
            if path and path.exists():
                status = path.stat()
                digest.update(os.fsencode(f"{path.name} {status.st_size} {status.st_mtime_ns}"))
    return digest.hexdigest()[:16]


def _load_teacher(path: Path) -> Backend:
    """Load a model with nothing compiled, so that its labels do not depend on what is installed."""
    teacher: Backend
    if (path := model_file(path)).suffix.lower() == ".safetensors":
        network, card = load_network(path)
        teacher = TorchBackend(network.to("cuda" if torch.cuda.is_available() else "cpu"), card)
    else:
        teacher = load_backend(path, "openvino")
    teacher.card.require_airway_scale()
    return teacher
