"""Trains the translator."""

from pathlib import Path

import numpy as np
import torch

from mde_core.io.sources.factory import open_sequences
from mde_core.model.card import TranslatorCard
from mde_core.model.generator import Generator, to_levels, to_signed
from mde_core.model.weights import save_translator
from mde_core.train.cut.objective import CutObjective
from mde_core.train.data import checks
from mde_core.train.data.augment import mirrored
from mde_core.train.data.batch import Batch
from mde_core.train.data.batches import Streams
from mde_core.train.data.samples import Samples
from mde_core.train.loop import Loop, Plan
from mde_core.train.machines import accelerated, place
from mde_core.train.monitor import Review
from mde_core.train.optimizer import Optimizer
from mde_core.train.recipe import Section
from mde_core.train.run import Run
from mde_core.utils.arrays import Array
from mde_core.utils.files.images import write_image

LEARNING_RATE = 2e-4


class CutRecipe(Section, frozen=True):
    renders: str
    real: str
    generator: TranslatorCard
    steps: int
    checkpoint_every: int
    seed: int = 0


def train_translator(recipe: CutRecipe, folder: Path) -> Path | None:
    """Train, or resume. The first process returns the translator's path."""
    torch.manual_seed(recipe.seed)
    run = Run(folder, "translator.safetensors")
    with accelerated() as accelerator, run.lock(accelerator.is_main_process):
        with accelerator.main_process_first():
            if accelerator.is_main_process:
                run.claim(recipe)
            renders, real = _prepare(recipe, run)
        generator = Generator(recipe.generator)
        objective = CutObjective(generator)
        place(objective, accelerator)
        adam = torch.optim.Adam(objective.parameters(), LEARNING_RATE, (0.5, 0.999), fused=True)
        optimizer = Optimizer(objective, [(adam, lambda done: min(1.0, 2 * (1 - done)))])
        # One pair of pictures for each process.
        plan = Plan(recipe.steps, accelerator.num_processes, recipe.checkpoint_every, "auto")

        def review(step: int) -> Review:
            sheet, path = _sheet(generator, renders, real), folder / "samples" / f"{step:06d}.jpg"
            write_image(path, sheet)
            return Review({}, {}, f"see {path}")

        streams = Streams([renders, real], [[mirrored]] * 2, recipe.seed)
        Loop(accelerator, objective, optimizer, plan).fit(run, streams, review)
        if not accelerator.is_main_process:
            return None
        save_translator(run.result, generator)
        run.drop_cache()
        return run.result


def _prepare(recipe: CutRecipe, run: Run) -> tuple[Samples, Samples]:
    sets = [open_sequences(Path(root), truth=False) for root in (recipe.renders, recipe.real)]
    renders, real = (Samples(c, recipe.generator.size, "square_crop", run.cache) for c in sets)
    problems = [
        *checks.file_problems("rendered", renders),
        *checks.file_problems("real", real),
        *checks.lens_problems(checks.lenses(real, renders)),
    ]
    checks.report(problems, run.problems)
    return renders, real


@torch.no_grad()
def _sheet(generator: Generator, renders: Samples, real: Samples) -> Array:
    """Return rows of renders, their translations, and real frames."""
    records = renders.examples()
    batch = Batch.of(records, next(generator.parameters()).device)
    translated = to_levels(generator(to_signed(batch.image), batch.rays[:, 2:])).round().byte()
    examples = np.resize(real.examples()["image"], records["image"].shape)
    return np.vstack(
        [np.hstack([*row]) for row in (records["image"], translated.cpu().numpy(), examples)]
    )
