"""The frame sources of a run, from a recipe's folders or from the paper's split file."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from mde_core.io.sources.factory import open_sequences
from mde_core.io.sources.images import ImageSource
from mde_core.io.sources.labels import Labels
from mde_core.io.sources.seekable import SeekableSource
from mde_core.io.sources.source import ReaderOptions
from mde_core.sim.dataset import render_dataset
from mde_core.train.recipe import Recipe, Section, Source
from mde_core.utils.errors import InputError
from mde_core.utils.files.text import read_text


@dataclass(frozen=True)
class Sets:
    """The sources by what they are for. Two with the same path show the same patient."""

    train: list[SeekableSource]
    validation: list[SeekableSource]
    unlabelled: list[SeekableSource]
    held_out: list[SeekableSource] = field(default_factory=list)  # Only scored, at the end.


def gather_sources(recipe: Recipe) -> Sets:
    """Open the data that a recipe names, and first render what is missing of it."""
    sets = _read_split(Path(recipe.split).expanduser()) if recipe.split else _find(recipe)
    needed = {
        "train": recipe.schedule.steps != 0,
        "validation": True,
        "unlabelled": recipe.adaptation.active,
    }
    for name, is_needed in needed.items():
        if is_needed and not getattr(sets, name):
            raise InputError(f"the recipe needs {name} frames, and names none")
    return sets


def _find(recipe: Recipe) -> Sets:
    simulations = [source.simulate for source in recipe.train + recipe.unlabelled]
    patients = {(each.anatomy, each.seed) for each in simulations if each}
    for source in recipe.validation:
        if source.simulate and (source.simulate.anatomy, source.simulate.seed) in patients:
            raise InputError(f"{source.folder} would repeat training patients; change its seed")
    # The renders may be made `like` the unlabelled frames.
    unlabelled = _open(recipe.unlabelled, labelled=recipe.adaptation.pseudo_labels)
    return Sets(_open(recipe.train), _open(recipe.validation), unlabelled)


def _open(sources: list[Source], labelled: bool = True) -> list[SeekableSource]:
    opened = []
    for source in sources:
        root = Path(source.folder).expanduser()
        if source.simulate:
            render_dataset(source.simulate, root)
        opened += open_sequences(root, labelled)
    return opened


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


def _read_split(path: Path) -> Sets:
    """Read the paper's split file (docs/formats.md)."""
    try:
        split = msgspec.json.decode(read_text(path), type=_Split)
    except msgspec.DecodeError as error:
        raise InputError(f"{path}: not a split file: {error}") from error

    def located(name: str) -> Path:
        return (path.parent / Path(name.replace("\\", "/")).expanduser()).resolve()

    def sources(entries: list[_Pair] | list[str]) -> list[SeekableSource]:
        # Translated frames of all patients may share a folder, so the labels' folders group them.
        groups = defaultdict(list)
        for entry in entries:
            names = [entry] if isinstance(entry, str) else [entry.image, entry.depth]
            files = [located(name) for name in names]
            groups[files[-1].parent].append(files)
        return [
            ImageSource(
                folder,
                [row[0] for row in rows],
                ReaderOptions(),
                Labels({number: row[1] for number, row in enumerate(rows) if row[1:]}),
            )
            for folder, rows in groups.items()
        ]

    held_out = [entry for entry in split.val_real if isinstance(entry, _Pair)]
    train, real = split.train.render, split.train.real
    return Sets(sources(train), sources(split.val_render), sources(real), sources(held_out))
