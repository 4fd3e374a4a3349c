"""Sizes an adaptation to the machine, and writes it as a recipe."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch

from mde_core.model.card import ModelCard
from mde_core.model.weights import build_network
from mde_core.train.machines import autocast
from mde_core.utils.files.folders import atomic_path
from mde_core.utils.units import MM

# Shares of the time allowed. The optimiser, rendering, validation and the check take the rest.
LABELLING_SHARE, TRAINING_SHARE = 0.15, 0.45
PIPELINE_SECONDS = 0.03  # What a frame costs to label, besides the network.
MOST_FRAMES = 5000  # Of the video, since their depth is held in memory until it is refined.
MOST_EPOCHS = 30  # After more, the network learns one patient by heart.
FEWEST_STEPS = 2
VIEWS_PER_PATIENT, VALIDATION_VIEWS = 60, 12
STEPS_PER_PATIENT = 45
MOST_PATIENTS, MOST_VALIDATION_PATIENTS = 80, 8
# The bundled model's patients, from other seeds.
RENDERS = {"scopes": 1, "clutter": True, "folds": 0.15, "trachea_mm": 16, "scope_mm": 3.4}
TRAIN_SEED, VALIDATION_SEED = 101, 102

BATCH_SIZE = 4
COMPACT_SCHEDULE = {"learning_rate": 5e-4, "freeze_norms": True}
# Two passes for each batch keep a ViT-S at 518 px within a few gigabytes.
VIT_SCHEDULE = {"learning_rate": 1e-5, "accumulate": 2, "augmentation": "scopes"}
LOSS = {"metric": 0.6, "shape": 1.5, "gradient": 2, "silog": 0, "open_lumen": 3}


@dataclass(frozen=True)
class Budget:
    """What a machine can do for one model in the time allowed."""

    card: ModelCard
    seconds: float
    sample_seconds: float  # To train on one sample.

    @classmethod
    def measure(cls, card: ModelCard, seconds: float) -> "Budget":
        """Time a forward and a backward pass, on the device that training will use."""
        device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        network, side = build_network(card).to(device).eval(), card.input_size
        is_compact = card.architecture == "compact"
        count = 8 if is_compact else 1
        if is_compact and card.vit_blocks:
            network.get_submodule("backbone").requires_grad_(False).train()
        image = torch.zeros(count, side, side, 3, dtype=torch.uint8, device=device)
        rays = torch.ones(count, 3, side, side, device=device)
        for _ in range(2):  # The first pass warms up.
            started = time.perf_counter()
            with autocast("fp32" if is_compact else "auto", device):
                loss = network(image, rays)[0].mean()
            loss.backward()
            loss.item()  # It waits for a GPU.
        return cls(card, seconds, (time.perf_counter() - started) / count)

    @property
    def frames(self) -> int:
        """How many frames of video to go through. The teacher runs about three times for each."""
        cost = self.sample_seconds + PIPELINE_SECONDS
        return min(int(LABELLING_SHARE * self.seconds / cost), MOST_FRAMES)

    @property
    def frames_per_view(self) -> int:
        return 3 if self.card.architecture == "compact" else 1

    def steps(self, labelled: int) -> int:
        """Return how many steps to train for, on so many labelled frames."""
        frames = BATCH_SIZE * self.frames_per_view
        affordable = TRAINING_SHARE * self.seconds / ((BATCH_SIZE + frames) * self.sample_seconds)
        return max(int(min(affordable, MOST_EPOCHS * labelled / frames)), FEWEST_STEPS)


def write_recipe(
    path: Path, budget: Budget, start: str, frames: Path, labelled: int, learnt_from: str
) -> None:
    """Write a recipe that fine-tunes `start` on the sequences in `frames`, and on renders."""
    card, steps = budget.card, budget.steps(labelled)
    patients = int(np.clip(steps // STEPS_PER_PATIENT, 1, MOST_PATIENTS))

    def rendered(name: str, patients: int, views: int, seed: int) -> list[dict[str, Any]]:
        size = int(np.clip(card.input_size, 160, 320))
        sizes = {"patients": patients, "views": min(views, 2 * steps), "size": size, "seed": seed}
        simulate = sizes | RENDERS | {"like": str(frames)}
        return [{"folder": str(frames.parent / "renders" / name), "simulate": simulate}]

    is_compact = card.architecture == "compact"
    serves_airways = card.units == "metres" and not card.room_scale
    recipe = {
        "model": {
            "name": "adapted",
            "start_from": start,
            "architecture": card.architecture,
            "input_size": card.input_size,
            "attention_blocks": card.attention_blocks,
            "learnt_from": learnt_from,
        }
        | ({"max_depth_mm": round(card.max_depth / MM, 3)} if serves_airways else {}),
        "unlabelled": [{"folder": str(frames)}],
        "train": rendered("train", patients, VIEWS_PER_PATIENT, TRAIN_SEED),
        "validation": rendered(
            "validation", min(patients, MOST_VALIDATION_PATIENTS), VALIDATION_VIEWS, VALIDATION_SEED
        ),
        "adaptation": {"pseudo_labels": True, "frames_per_view": budget.frames_per_view},
        "schedule": {"steps": steps, "batch_size": BATCH_SIZE, "checkpoint_every": steps}
        | (COMPACT_SCHEDULE if is_compact else VIT_SCHEDULE),
        "loss": LOSS,
    }
    with atomic_path(path) as partial:
        partial.write_bytes(msgspec.yaml.encode(recipe))
