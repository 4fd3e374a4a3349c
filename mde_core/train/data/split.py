"""The paper's split file (docs/formats.md)."""

from collections import defaultdict
from pathlib import Path

import msgspec

from mde_core.io.sources.clip import Clip
from mde_core.train.data.sets import Sets
from mde_core.train.recipe import Section
from mde_core.utils.errors import InputError
from mde_core.utils.files.text import read_text


class _Pair(msgspec.Struct):
    image: str
    depth: str


class _Training(Section, frozen=True):
    render: list[_Pair]
    real: list[str] = msgspec.field(default_factory=list)


class _Split(msgspec.Struct):
    train: _Training
    val_render: list[_Pair]
    val_real: list[_Pair | str] = msgspec.field(default_factory=list)


def read_split(path: Path) -> Sets:
    try:
        split = msgspec.json.decode(read_text(path), type=_Split)
    except msgspec.DecodeError as error:
        raise InputError(f"{path}: not a split file: {error}") from error

    def located(name: str) -> Path:
        return (path.parent / Path(name.replace("\\", "/")).expanduser()).resolve()

    def clips(entries: list[_Pair] | list[str]) -> list[Clip]:
        # Translated frames of all patients may share a folder, so a label's folder names the clip.
        groups = defaultdict(list)
        for entry in entries:
            names = [entry] if isinstance(entry, str) else [entry.image, entry.depth]
            files = [located(name) for name in names]
            groups[files[-1].parent].append(files)
        return [
            Clip(folder, [row[0] for row in rows], [f for row in rows for f in row[1:]] or None)
            for folder, rows in groups.items()
        ]

    held_out = [entry for entry in split.val_real if isinstance(entry, _Pair)]
    return Sets(
        clips(split.train.render), clips(split.val_render), clips(split.train.real), clips(held_out)
    )
