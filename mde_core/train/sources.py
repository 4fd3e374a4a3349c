"""Finds, renders and checks the sequences that a recipe names."""

from pathlib import Path

from mde_core.errors import InputError
from mde_core.io import sequence
from mde_core.io.images import list_images
from mde_core.sim.dataset import render_dataset
from mde_core.train.recipe import Recipe, Source


def gather_sequences(recipe: Recipe) -> tuple[list[Path], list[Path]]:
    """The training and validation sequences, with every missing file reported at once."""
    simulations = [source.simulate for source in recipe.train if source.simulate]
    patients = {(simulation.anatomy, simulation.seed) for simulation in simulations}
    for source in recipe.validation:
        if source.simulate and (source.simulate.anatomy, source.simulate.seed) in patients:
            raise InputError(f"{source.folder} would repeat training patients; change its seed")
    train, validation = _sequences(recipe.train), _sequences(recipe.validation)
    if shared := set(train) & set(validation):
        raise InputError(f"{min(shared)} is in both the training and the validation set")
    if missing := [path for folder in train + validation for path in _missing_files(folder)]:
        listed = ", ".join(map(str, missing[:10]))
        raise InputError(f"missing files ({len(missing)}): {listed}{', ...' * (len(missing) > 10)}")
    for folder in train + validation:
        sequence.check_depth_unit(folder)
    return train, validation


def _sequences(sources: list[Source]) -> list[Path]:
    folders = []
    for source in sources:
        root = Path(source.folder).expanduser()
        if source.simulate:
            render_dataset(source.simulate, root)
        found = sequence.find_sequences(root)
        if not found:
            raise InputError(f"{root}: no sequence folder (one that holds images/) at or below it")
        folders += [folder.resolve() for folder in found]
    return folders


def _missing_files(folder: Path) -> list[Path]:
    images = list_images(folder / sequence.IMAGES)
    if not images:
        raise InputError(f"{folder / sequence.IMAGES} holds no images")
    needed = [folder / sequence.CAMERA, *map(sequence.depth_path, images)]
    return [path for path in needed if not path.is_file()]
