"""A run's folder: its recipe, log, resumable state and result."""

import json
import os
import re
import shutil
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import Any

import msgspec
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file
from torch import Tensor

from mde_core.model.weights import save_tensors
from mde_core.utils.errors import InputError
from mde_core.utils.files.folders import atomic_path, locked, require_empty
from mde_core.utils.files.results import not_ours

STATE_VERSION = 1
# What a run writes, besides its recipe, state, cache and result.
OUTPUTS = ("best.safetensors", "log.jsonl", "problems.txt", "samples", "tensorboard")
# A cached set is named by its fingerprint, and is hidden while it is being prepared.
CACHED_SET = re.compile(r"\.?[0-9a-f]{16}")
RECORDS = "samples.npy"  # The file that each cached set holds.


class Run:
    def __init__(self, folder: Path, result: str) -> None:
        self.folder = folder
        self.result = folder / result
        self.cache = folder / "cache"
        self.problems = folder / "problems.txt"
        self._state = folder / "state.safetensors"
        self._log = folder / "log.jsonl"
        # It marks the folder as a run's. recipe.yaml is a copy, unless that name is the user's.
        self._record = folder / ".recipe.yaml"

    def lock(self, leads: bool) -> AbstractContextManager[None]:
        """Keep other commands out of the folder. Only the process that `leads` writes to it."""
        return locked(self.folder) if leads else nullcontext()

    def claim(self, recipe: msgspec.Struct) -> None:
        """Start in an empty folder or beside the user's recipe.yaml, or take up the same run."""
        folder, copy = self.folder, self.folder / "recipe.yaml"
        is_marked = self._record.exists()
        if any((folder / f"{name}.safetensors").exists() for name in ("model", "translator")):
            raise InputError(f"{folder} holds a finished run; choose another --out")
        if self._state.exists():
            record = self._record if is_marked else copy  # 0.5.0 wrote only the copy.
            if _recorded(record, type(recipe)) != recipe:
                raise InputError(f"{folder} holds a run of another recipe; resume it with {record}")
            return
        if not is_marked:
            if not copy.exists():
                require_empty(folder)
            for path in filter(os.path.lexists, (folder / name for name in OUTPUTS)):
                raise not_ours(path, "train")
        is_ours = not copy.exists() or (
            is_marked and copy.read_bytes() == self._record.read_bytes()
        )
        for path in (self._record, copy) if is_ours else (self._record,):
            with atomic_path(path) as partial:
                partial.write_bytes(msgspec.yaml.encode(recipe))

    def save(self, step: int, data: str, tensors: Iterable[tuple[str, Tensor]]) -> None:
        """`data` is the training set's fingerprint."""
        notes = {"format_version": str(STATE_VERSION), "step": str(step), "data": data}
        save_tensors(self._state, dict(tensors), notes)

    def saved(self) -> tuple[int, str, dict[str, Tensor]] | None:
        """What `save` last stored."""
        if not self._state.exists():
            return None
        notes, _ = self._header()
        return int(notes["step"]), notes["data"], load_file(self._state)

    def saved_names(self) -> list[str]:
        return self._header()[1] if self._state.exists() else []

    def _header(self) -> tuple[dict[str, str], list[str]]:
        try:
            with safe_open(self._state, "pt") as file:
                notes, names = file.metadata(), file.keys()
        except SafetensorError as error:
            raise InputError(f"{self._state} is damaged; remove it to start again") from error
        if not {"format_version", "step", "data"} <= (notes or {}).keys():
            raise not_ours(self._state, "train")
        if int(notes["format_version"]) > STATE_VERSION:
            raise InputError(f"{self._state} is from a newer release; upgrade mde_ros")
        return notes, names

    def entries(self) -> list[dict[str, Any]]:
        lines = self._log.read_text().splitlines() if self._log.exists() else []
        return [json.loads(line) for line in lines]

    def log(self, **entry: object) -> None:
        self._write_log([*self.entries(), entry])

    def forget_after(self, step: int) -> None:
        """A kill can leave entries that the saved state has not reached."""
        self._write_log([entry for entry in self.entries() if 0 < entry["step"] <= step])

    def drop_cache(self) -> None:
        """Remove the prepared samples, and nothing that the user keeps beside them."""
        for path in self.cache.glob("*"):
            if CACHED_SET.fullmatch(path.name) and (path / RECORDS).is_file():
                shutil.rmtree(path)
        with suppress(OSError):
            self.cache.rmdir()

    def _write_log(self, entries: list[dict[str, Any]]) -> None:
        with atomic_path(self._log) as partial:
            partial.write_bytes(msgspec.json.Encoder().encode_lines(entries))


def _recorded(record: Path, kind: type[msgspec.Struct]) -> msgspec.Struct | None:
    try:
        return msgspec.yaml.decode(record.read_bytes(), type=kind)
    except (msgspec.DecodeError, FileNotFoundError):
        return None
