"""Finds or renders the clips that a recipe names."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from mde_core.errors import InputError
from mde_core.io.clip import Clip, find_clips
from mde_core.io.text import read_text
from mde_core.sim.dataset import render_dataset
from mde_core.train.recipe import Recipe, Section, Source


@dataclass(frozen=True)
class Sets:
    train: list[Clip]
    validation: list[Clip]
    unlabelled: list[Clip]
    held_out: list[Clip] = field(default_factory=list)  # Scored at the end; it chooses nothing.


def gather_clips(recipe: Recipe) -> Sets:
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
    unlabelled = _clips(recipe.unlabelled, labelled=False)
    return Sets(_clips(recipe.train), _clips(recipe.validation), unlabelled)


def _clips(sources: list[Source], labelled: bool = True) -> list[Clip]:
    clips = []
    for source in sources:
        root = Path(source.folder).expanduser()
        if source.simulate:
            render_dataset(source.simulate, root)
        clips += find_clips(root, labelled)
    return clips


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
