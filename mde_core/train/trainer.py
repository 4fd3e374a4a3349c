"""Trains a depth network from a recipe."""

import math
import sys
from pathlib import Path

import torch
from msgspec.structs import replace

from mde_core.model.card import ModelCard
from mde_core.model.generator import Translated
from mde_core.model.weights import load_translator, save_network
from mde_core.train.data.augment import AUGMENTATIONS, Augmentation, mirrored, rolled
from mde_core.train.data.batches import Streams, spread_over
from mde_core.train.data.datasets import prepare_data
from mde_core.train.data.processing import tinted
from mde_core.train.data.unusable import with_unusable
from mde_core.train.depth_optimizer import depth_optimizer
from mde_core.train.loop import Loop, Plan
from mde_core.train.machines import accelerated, place
from mde_core.train.methods.deviation import calibrate
from mde_core.train.methods.novelty import fit_novelty
from mde_core.train.methods.objective import Objective
from mde_core.train.monitor import Review
from mde_core.train.recipe import Recipe, Schedule
from mde_core.train.run import Run
from mde_core.train.start import finished_card, starting_network
from mde_core.train.validation import validate
from mde_core.utils.errors import InputError


def train(recipe: Recipe, folder: Path) -> Path | None:
    """Train, or resume. The first process returns the last model's path."""
    torch.manual_seed(recipe.seed)
    run = Run(folder, "model.safetensors")
    network, draft, parent = starting_network(recipe, run.saved_names())
    front = recipe.model.translator
    translator = load_translator(Path(front).expanduser()) if front else None
    with accelerated() as accelerator, run.lock(accelerator.is_main_process):
        # Batch normalisation needs two samples.
        size = _plan(recipe.schedule, 1).pass_size(accelerator.num_processes, at_least=2)
        if size % (repeats := 2 if recipe.loss.invariance else 1):
            raise InputError(f"loss.invariance compares pairs, and each pass has {size} samples")
        with accelerator.main_process_first():
            if accelerator.is_main_process:
                run.claim(recipe)
            data = prepare_data(recipe, run, draft.view)
        plan = _plan(recipe.schedule, len(data.train))
        card = finished_card(recipe, draft, data, parent, plan.steps)
        if parent and accelerator.is_main_process:
            _say_if_narrowed(parent, card)
        objective = Objective(network, card.max_depth, recipe.loss, recipe.adaptation)
        objective.freezes_norms = recipe.schedule.freeze_norms
        place(objective, accelerator)

        def save(path: Path) -> None:
            if translator is None:
                return save_network(path, network, card)
            whole = Translated(translator, network)
            return save_network(path, whole, replace(card, translator=translator.card))

        def review(step: int) -> Review:
            if plan.steps:
                usual = AUGMENTATIONS[recipe.schedule.augmentation]
                sets = (data.train, data.validation)
                fit_novelty(network, *(spread_over(s, accelerator.device, usual) for s in sets))
                calibrate(network, data.validation, card.max_depth)
            result = validate(network, card, data, step == plan.steps, folder)
            earlier = [entry["absrel"] for entry in run.entries() if entry.get("best")]
            # These methods leave the renders behind on purpose, so renders cannot judge them.
            newest_wins = recipe.adaptation.separate_encoder or recipe.adaptation.match_histograms
            result.scores["best"] = newest_wins or _beats(result.scores["absrel"], earlier)
            if result.scores["best"]:
                save(folder / "best.safetensors")
            return result

        domains = [data.train, data.real] if recipe.adaptation.active else [data.train]
        multiple = recipe.adaptation.frames_per_view
        streams = Streams(domains, augmentations(recipe, card), recipe.seed, repeats, multiple)
        loop = Loop(accelerator, objective, depth_optimizer(objective, recipe), plan)
        loop.fit(run, streams, review)
        if not accelerator.is_main_process:
            return None
        save(run.result)
        run.drop_cache()
        return run.result


def augmentations(recipe: Recipe, card: ModelCard) -> list[list[Augmentation]]:
    """Those of the labelled views, and those of the unlabelled frames."""
    usual = AUGMENTATIONS[recipe.schedule.augmentation]
    # The head would drift if the trunk went on learning without it.
    labelled = [with_unusable, *usual] if card.recognition and recipe.trains_head else usual
    turned: list[Augmentation] = []
    if card.view == "equidistant" and recipe.schedule.augmentation == "scopes":
        turned = [rolled]
    # Pseudo-labels teach one scope's light, which another scope's vignette and tone would hide.
    real = [*turned, mirrored, tinted] if recipe.adaptation.pseudo_labels else usual
    return [turned + labelled, real]


def _say_if_narrowed(parent: ModelCard, card: ModelCard) -> None:
    (low, high), (new_low, new_high) = parent.fov_deg, card.fov_deg
    if new_low > low or new_high < high:
        print(
            f"the new model will serve lenses of {new_low:g} to {new_high:g} degrees, as its "
            f"labelled views do; {parent.name} served {low:g} to {high:g}",
            file=sys.stderr,
        )


def _plan(schedule: Schedule, frames: int) -> Plan:
    steps = schedule.steps
    if steps is None:
        steps = math.ceil((schedule.epochs or 0) * frames / schedule.batch_size)
    return Plan(
        steps,
        schedule.batch_size,
        schedule.checkpoint_every,
        schedule.precision,
        schedule.accumulate,
    )


def _beats(absrel: float, earlier: list[float | None]) -> bool:
    """A model that answers nothing has no score, and any other beats it."""
    return not earlier or earlier[-1] is None or absrel < earlier[-1]
