"""A recipe's data, prepared and checked."""

import sys
from dataclasses import dataclass
from pathlib import Path

from mde_core.geometry.optics import Optics
from mde_core.io.sources.seekable import SeekableSource
from mde_core.train.data import checks
from mde_core.train.data.samples import Samples
from mde_core.train.data.sets import gather_sources
from mde_core.train.recipe import Recipe
from mde_core.train.run import Run
from mde_core.view.model_view import ViewKind


@dataclass(frozen=True)
class Data:
    train: Samples
    validation: Samples
    real: Samples
    held_out: Samples
    scope: Optics | None  # For a square crop, the lens that all calibrated sources share.


def prepare_data(recipe: Recipe, run: Run, kind: ViewKind) -> Data:
    sets = gather_sources(recipe)
    learns, teacher = recipe.schedule.steps != 0, recipe.adaptation.teacher

    def prepared(sources: list[SeekableSource], teacher: Path | None = None) -> Samples:
        return Samples(sources, recipe.model.input_size, kind, run.cache, teacher)

    named = {
        "training": prepared(sets.train if learns else []),
        "validation": prepared(sets.validation),
        "unlabelled": prepared(
            sets.unlabelled if learns else [], Path(teacher).expanduser() if teacher else None
        ),
        "val_real": prepared(sets.held_out),
    }
    train, validation, real, held_out = named.values()
    scopes = checks.lenses(real, train, validation) if kind == "square_crop" else {}
    problems = [
        *checks.leaks(sets.train + sets.unlabelled, sets.validation + sets.held_out),
        *(line for name, each in named.items() for line in checks.file_problems(name, each)),
        *(checks.lens_problems(scopes) if scopes else checks.coverage_problems(train, real)),
    ]
    checks.report(problems, run.problems)
    if unknown := [each.path for each in train.sources + real.sources if not each.camera_file]:
        print(f"no calibration, so its lens was not compared: {unknown[0]}", file=sys.stderr)
    if missing := sum(each.count - each.truth_count for each in train.sources):
        print(f"{missing} training frames have no label, and are left out", file=sys.stderr)
    return Data(train, validation, real, held_out, next(iter(scopes.values()), None))
