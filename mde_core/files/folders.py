"""Listing files, and writing them with no half-written file and no silent overwrite."""

import fcntl
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from mde_core.errors import InputError

STAGING = ".partial"


def visible_files(folder: Path) -> list[Path]:
    """A folder's entries in natural order (2 before 10), without hidden ones."""

    def natural(path: Path) -> tuple[list[int | str], str]:
        parts = re.split(r"([0-9]+)", path.stem.lower())
        return [int(part) if index % 2 else part for index, part in enumerate(parts)], path.name

    return sorted((path for path in folder.iterdir() if not path.name.startswith(".")), key=natural)


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """A temporary name to write to, which becomes `path` only if the block succeeds."""
    partial = path.with_name(f".{path.stem}.{os.getpid()}.partial{path.suffix}")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """As `atomic_path`, for a new folder: half a data set must not pass for a whole one."""
    require_empty(path)
    # Inside it, since the folder itself may be a mount point, which cannot be replaced.
    with _staging(path / STAGING) as partial:
        yield partial
        for child in list(partial.iterdir()):
            child.rename(path / child.name)


@contextmanager
def appearing_whole(path: Path) -> Iterator[Path]:
    """As `atomic_folder`, where the folder's being there must mean that it is finished."""
    with _staging(path.with_name(f".{path.name}")) as hidden:
        yield hidden
        hidden.rename(path)


@contextmanager
def replacing(folder: Path, earlier: list[Path]) -> Iterator[Path]:
    """Where to write new results, so that the `earlier` files go only once those are whole."""
    if not earlier:
        yield folder
        return
    with _staging(folder / STAGING) as partial:
        yield partial
        moves = {each: folder / each.relative_to(partial) for each in partial.rglob("*.*")}

        def swap() -> None:
            for path in set(earlier) - set(moves.values()):
                path.unlink(missing_ok=True)
            for path in filter(Path.exists, moves):
                moves[path].parent.mkdir(exist_ok=True)
                shutil.move(path, moves[path])

        try:
            swap()
        except KeyboardInterrupt:
            swap()  # Half of each run would pass for one.
            raise


@contextmanager
def _staging(folder: Path) -> Iterator[Path]:
    """An empty folder of this process's own, which is gone afterwards."""
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        stack.callback(os.close, handle := os.open(folder, os.O_RDONLY))
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise InputError(f"another command is writing to {folder.parent}") from error
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        for left in folder.iterdir():  # By a run that was killed.
            (shutil.rmtree if left.is_dir() else Path.unlink)(left)
        yield folder


def require_empty(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or set(folder.iterdir()) - {folder / STAGING}):
        raise InputError(f"{folder} already holds files; remove it or choose another --out")
