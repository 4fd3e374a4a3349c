"""Listing files, and writing them with no half-written file and no silent overwrite."""

import fcntl
import glob
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import takewhile
from pathlib import Path

from mde_core.utils.errors import InputError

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


def remove_unfinished(path: Path) -> None:
    """Remove what `atomic_path` left of this file when its process was killed."""
    pattern = f".{glob.escape(path.stem)}.[0-9]*.partial{glob.escape(path.suffix)}"
    for partial in path.parent.glob(pattern):
        partial.unlink()


@contextmanager
def locked(folder: Path, subject: Path | None = None) -> Iterator[None]:
    """Keep other commands out of a folder. Look at what it holds only once it is locked.

    A folder that this had to make is removed again if it stays empty. A refusal names `subject`.
    """
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, not a folder; choose another --out")
    made = list(takewhile(lambda each: not each.exists(), (folder, *folder.parents)))
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:
            stack.callback(os.close, handle := os.open(folder, os.O_RDONLY))
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # Its last holder may have removed it since it was opened.
            if not os.path.samestat(os.fstat(handle), folder.stat()):
                raise FileNotFoundError
        except (BlockingIOError, FileNotFoundError) as error:
            raise InputError(f"another command is writing to {subject or folder}") from error
        try:
            yield
        finally:
            for each in made:
                with suppress(OSError):
                    each.rmdir()


@contextmanager
def locked_file(path: Path) -> Iterator[None]:
    """As `locked`, for one output file, which need not exist yet."""
    with staging(path.with_name(f".{path.name}.lock"), path):
        yield


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """A locked folder that held nothing."""
    with locked(path):
        require_empty(path)
        yield path


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """As `atomic_path`, for a new folder: half a data set must not pass for a whole one."""
    require_empty(path)
    path.mkdir(parents=True, exist_ok=True)
    # Inside it, since the folder itself may be a mount point, which cannot be replaced.
    with new_folder(path), staging(path / STAGING, path) as partial:
        yield partial
        moves = {child: path / child.name for child in partial.iterdir()}
        for target in filter(os.path.lexists, moves.values()):
            raise InputError(f"{target} appeared while this command ran; choose another --out")
        for child, target in moves.items():
            child.rename(target)


@contextmanager
def appearing_whole(path: Path) -> Iterator[Path]:
    """As `atomic_folder`, where the folder's being there must mean that it is finished."""
    with staging(path.with_name(f".{path.name}"), path.parent) as hidden:
        yield hidden
        hidden.rename(path)


@contextmanager
def staging(folder: Path, subject: Path) -> Iterator[Path]:
    """An empty folder of this process's own, for work on `subject`. It is gone afterwards."""
    with locked(folder, subject), ExitStack() as stack:
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        for left in folder.iterdir():  # By a run that was killed.
            (shutil.rmtree if left.is_dir() else Path.unlink)(left)
        yield folder


def require_empty(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or set(folder.iterdir()) - {folder / STAGING}):
        raise InputError(f"{folder} already holds files; remove it or choose another --out")
