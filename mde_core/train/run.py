"""A run's folder: its recipe, log, resumable state and result."""

import json
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file
from torch import Tensor

from mde_core.errors import InputError
from mde_core.files.folders import atomic_path, require_empty
from mde_core.model.weights import save_tensors

STATE_VERSION = 1


class Run:
    def __init__(self, folder: Path, result: str) -> None:
        self.folder = folder
        self.result = folder / result
        self.cache = folder / "cache"
        self.problems = folder / "problems.txt"
        self._state = folder / "state.safetensors"
        self._log = folder / "log.jsonl"

    def claim(self, recipe: msgspec.Struct) -> None:
        """Start in an empty folder, or take up an unfinished run of the same recipe."""
        folder, record = self.folder, self.folder / "recipe.yaml"
        if any((folder / f"{name}.safetensors").exists() for name in ("model", "translator")):
            raise InputError(f"{folder} holds a finished run; choose another --out")
        if self._state.exists():
            if _recorded(record, type(recipe)) != recipe:
                raise InputError(f"{folder} holds a run of another recipe; resume it with {record}")
            return
        if not record.exists():
            require_empty(folder)
        with atomic_path(record) as partial:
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
        shutil.rmtree(self.cache)

    def _write_log(self, entries: list[dict[str, Any]]) -> None:
        with atomic_path(self._log) as partial:
            partial.write_bytes(msgspec.json.Encoder().encode_lines(entries))


def _recorded(record: Path, kind: type[msgspec.Struct]) -> msgspec.Struct | None:
    try:
        return msgspec.yaml.decode(record.read_bytes(), type=kind)
    except msgspec.DecodeError:
        return None
