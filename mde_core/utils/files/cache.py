"""The user's cache folder, whose entries are named by what they were made from."""

import os
from pathlib import Path


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "mde_ros"


def drop_least_used(folder: Path, suffix: str, kept: int) -> None:
    entries = sorted(folder.glob(f"[!.]*{suffix}"), key=lambda path: path.stat().st_mtime)
    for entry in entries[:-kept]:
        entry.unlink(missing_ok=True)
