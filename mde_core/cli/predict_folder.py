"""The folder of `mde predict`: which files are an earlier run's, and whether a run is complete."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from mde_core.cli.savers import SCALES_FILE
from mde_core.geometry.camera import Camera
from mde_core.io.bag.files import METADATA, STORAGE_NAME
from mde_core.io.sources.discovery import BAG_FILE, PREVIEW_VIDEO, RECORD
from mde_core.io.sources.source import FrameSource
from mde_core.pipeline.estimator import DepthEstimator
from mde_core.utils.errors import InputError
from mde_core.utils.files.folders import atomic_path, visible_files
from mde_core.utils.files.results import Journal, Place, not_ours, read_record
from mde_core.utils.files.text import printable

FRAME_FILES = ("depth/{}.npy", "uncertainty/{}.npy", "preview/{}.jpg")
FRAME_NUMBER = re.compile("[0-9]{6}")


class PredictFolder:
    def __init__(self, out: Path, source: Path, as_bag: bool, overwrite: bool) -> None:
        """Refuses a folder where the run would replace what it may not. Lock the folder first."""
        self._out, self._as_bag, self._journal = out, as_bag, Journal(out, "predict")
        record, listed = read_record(out / RECORD, "model", "backend"), self._journal.names()
        self._earlier = self._unlisted_results(record) if listed is None else listed
        paths = {out / name for name in self._earlier}
        for path in visible_files(out) if as_bag else ():
            if path not in paths and (path.name == METADATA or STORAGE_NAME.fullmatch(path.name)):
                raise InputError(f"{path} belongs to another bag; choose another --out")
        if not paths:
            # A data set's labels may be depth/*.npy too, and results must not mix with them.
            for label in out.glob("depth/[!.]*.npy") if listed is None else ():
                raise not_ours(label, "predict")
            return
        if not overwrite:
            held = "results" if (record or {}).get("complete", True) else "an unfinished run"
            raise InputError(f"{out} already holds {held}; add --overwrite or choose another --out")
        # A folder of images may take its own results, but a bag's folder is the bag.
        parents = {path.parent for path in paths if path.parent != out or path.name == BAG_FILE}
        if source.resolve() in {path.resolve() for path in paths | parents}:
            raise InputError(f"the results in {out} would replace the input; choose another --out")

    @contextmanager
    def writing(
        self, estimator: DepthEstimator, camera: Camera | None, source: FrameSource
    ) -> Iterator[Place]:
        """The record says `complete` only once this block has ended well."""
        record = {
            "complete": False,
            "model": estimator.card,
            "backend": estimator.backend.name,
            "steady": estimator.steady,
            "scale_factor": estimator.scale_factor,
            "camera": camera,
            "bag": self._as_bag,
        }
        with self._journal.replacing(self._earlier) as place:
            _save_record(place(RECORD), record)
            yield place
        left_out = [
            {
                "number": run.number,
                "name": printable(run.name),
                "reason": printable(run.reason),
                "count": run.count,
            }
            for run in source.left_out
        ]
        _save_record(self._out / RECORD, record | {"complete": True, "left_out": left_out})

    def _unlisted_results(self, record: dict[str, Any] | None) -> list[str]:
        """Without a journal, as 0.5.0 left a folder, only what has all the marks of a result."""
        if record is None:
            return []
        out, names = self._out, [RECORD, PREVIEW_VIDEO, SCALES_FILE]
        depths, deviations, previews = (
            {path.stem for path in out.glob(pattern.format("[!.]*"))} for pattern in FRAME_FILES
        )
        numbered = {stem for stem in depths | deviations | previews if FRAME_NUMBER.fullmatch(stem)}
        if record.get("bag"):
            names += [BAG_FILE, METADATA] * (out / BAG_FILE).is_file()
            names += [f"preview/{stem}.jpg" for stem in numbered]
        else:
            stems = deviations & (depths | numbered) if deviations else depths & numbered
            names += [pattern.format(stem) for stem in stems for pattern in FRAME_FILES]
        return [name for name in names if (out / name).is_file()]


def _save_record(path: Path, record: dict[str, Any]) -> None:
    with atomic_path(path) as partial:
        partial.write_bytes(msgspec.json.format(msgspec.json.encode(record, enc_hook=float)))
