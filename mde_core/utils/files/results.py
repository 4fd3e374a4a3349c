"""Result folders that also hold the user's files, so a command must know which are its own."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec

from mde_core.utils.errors import InputError
from mde_core.utils.files.folders import STAGING, atomic_path, remove_unfinished, staging

# Gives the path to write a result to, from its name in the folder, such as `depth/000000.npy`.
Place = Callable[[str], Path]
LARGEST_RECORD = 1 << 28  # Bytes.


def read_record(path: Path, *keys: str) -> dict[str, Any] | None:
    """A JSON file that a command wrote, known by its keys. None for any other, or for none."""
    with suppress(OSError, ValueError, RecursionError, msgspec.DecodeError):
        if path.stat().st_size <= LARGEST_RECORD:
            record = msgspec.json.decode(path.read_bytes(), type=dict)
            return record if record.keys() >= set(keys) else None
    return None


def not_ours(path: Path, command: str) -> InputError:
    return InputError(f"{path} was not written by mde {command}; move it, or choose another --out")


class Journal:
    """The names of the files that one command wrote to a folder. Lock the folder first.

    A name is listed before its file is written, so the list is whole after a kill too.
    """

    def __init__(self, folder: Path, command: str) -> None:
        self._folder, self._command = folder, command
        self._file = folder / f".{command}.files"

    def names(self) -> list[str] | None:
        """Those whose files are still there, or None if the folder has no journal."""
        if not self._file.is_file():
            return None
        return [name for name in self._listed() if os.path.lexists(self._folder / name)]

    @contextmanager
    def replacing(self, earlier: list[str]) -> Iterator[Place]:
        """Write new results. The `earlier` ones go once those are whole, and no other file does."""
        for name in self._listed()[-4:]:  # A kill can cut only the last frame's files.
            remove_unfinished(self._folder / name)
        own, new = set(earlier), dict[str, None]()

        def place(root: Path, name: str) -> Path:
            if name not in new:
                self._require_own(name, own)
                if root == self._folder:
                    self._append([name])
                new[name] = None
            (root / name).parent.mkdir(exist_ok=True)
            return root / name

        if not earlier:
            self._file.unlink(missing_ok=True)
            yield lambda name: place(self._folder, name)
            return
        with staging(self._folder / STAGING, self._folder) as partial:
            yield lambda name: place(partial, name)
            written = [name for name in new if (partial / name).exists()]
            for name in written:
                self._require_own(name, own)
            try:
                self._swap(partial, earlier, written)
            except KeyboardInterrupt:
                self._swap(partial, earlier, written)  # Half of each run would pass for one.
                raise

    def _require_own(self, name: str, own: set[str]) -> None:
        if name not in own and os.path.lexists(self._folder / name):
            raise not_ours(self._folder / name, self._command)

    def _swap(self, partial: Path, earlier: list[str], new: list[str]) -> None:
        self._rewrite(earlier + new)
        for name in new:
            if (partial / name).exists():
                (self._folder / name).parent.mkdir(exist_ok=True)
                shutil.move(partial / name, self._folder / name)
        for name in set(earlier) - set(new):
            (self._folder / name).unlink(missing_ok=True)
        self._rewrite(new)

    def _listed(self) -> list[str]:
        data = self._file.read_bytes() if self._file.is_file() else b""
        # What follows the last NUL was cut short.
        paths = (Path(os.fsdecode(name)) for name in data.split(b"\0")[:-1])
        return [str(path) for path in paths if path.name and not {"/", ".."} & {*path.parts}]

    def _append(self, names: list[str]) -> None:
        with self._file.open("ab") as file:
            file.write(_encoded(names))

    def _rewrite(self, names: list[str]) -> None:
        with atomic_path(self._file) as partial:
            partial.write_bytes(_encoded(names))


def _encoded(names: list[str]) -> bytes:
    return b"".join(os.fsencode(name) + b"\0" for name in names)
