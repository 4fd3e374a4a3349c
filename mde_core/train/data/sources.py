"""Finds or renders the clips that a recipe names."""

from pathlib import Path

from mde_core.io.sources.clip import Clip, find_clips
from mde_core.sim.dataset import render_dataset
from mde_core.train.data.sets import Sets
from mde_core.train.data.split import read_split
from mde_core.train.recipe import Recipe, Source
from mde_core.utils.errors import InputError


def gather_clips(recipe: Recipe) -> Sets:
    sets = read_split(Path(recipe.split).expanduser()) if recipe.split else _find(recipe)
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
