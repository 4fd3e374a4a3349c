"""The figures of docs/adapt.md, from an examination that has some true depth.

    python benchmarks/adaptation.py ablate EXAMINATION --out DIR
    python benchmarks/adaptation.py rank EXAMINATION MODEL...

`ablate` trains briefly on each kind of label, and resumes. `rank` compares the score that needs no
truth with the true error of shape, for the models and for distortions of the bundled one's depth.
"""

import argparse
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np
from scipy.stats import spearmanr

from mde_core import DepthEstimator
from mde_core.evaluation.consistency.meter import Consistency, ConsistencyMeter
from mde_core.evaluation.metrics import Scores, mean_scores, score_frame
from mde_core.io.sources import sequence
from mde_core.io.sources.factory import open_input
from mde_core.io.sources.source import InputFrame, ReaderOptions
from mde_core.pipeline.ct_scaler import CtScaler, read_ct
from mde_core.runtime.choice import load_backend
from mde_core.train import trainer
from mde_core.train.adaptation import labels, plan, shading
from mde_core.train.adaptation.clips import Clips
from mde_core.train.data.processing import processed
from mde_core.train.recipe import read_recipe
from mde_core.utils.arrays import Array
from mde_core.utils.files.folders import appearing_whole
from mde_core.view.frame import DepthFrame

VARIANTS = ("renders", "teacher", "shading", "strong", "poses", "ct")
Distortion = Callable[[DepthFrame], Array]


class Remembering:
    """A backend that runs once for each picture."""

    def __init__(self, backend):
        self._backend, self._outputs = backend, {}
        self.card, self.name, self.device = backend.card, backend.name, backend.device

    def __call__(self, image, rays):
        if (key := hash(image.tobytes())) not in self._outputs:
            self._outputs[key] = [np.array(each) for each in self._backend(image, rays)]
        return tuple(each.copy() for each in self._outputs[key])


def single_frames(model: Path | None, items: list[InputFrame]) -> list[DepthFrame]:
    estimator = DepthEstimator.load(model, steady=False)
    estimator.card = estimator.card.for_any_scope()
    return [estimator(item.rgb, item.calibration) for item in items]


def true_scores(items: list[InputFrame], frames: list[DepthFrame]) -> Scores:
    pairs = zip(items, frames, strict=True)
    return mean_scores(score_frame(f.depth, item.truth.depth) for item, f in pairs if item.truth)


def write_labels(exam: Path, kind: str, backend: Remembering, folder: Path) -> None:
    poses = sequence.ROOM_POSES if kind == "poses" else None
    source, teacher = open_input(exam, ReaderOptions(poses=poses)), DepthEstimator(backend)
    teacher.ct_scaler = CtScaler(read_ct(exam / sequence.CT)) if kind == "ct" else None
    weight = 0 if kind == "teacher" else shading.INDEPENDENT
    with patch.object(shading, "INDEPENDENT", weight), appearing_whole(folder) as hidden:
        labels.write_labelled(source, Clips.of(source.count, 1).learnt, teacher, 128, hidden)


def ablate(args: argparse.Namespace) -> None:
    source, out = open_input(args.examination, ReaderOptions(truth=True)), args.out.resolve()
    learnt = {*chain(*Clips.of(source.count, 1).learnt)}
    items = [item for item in source if item.truth]
    parts = [[item for item in items if (item.number in learnt) == side] for side in (True, False)]
    backend, recipe = Remembering(load_backend(None)), out / "recipe.yaml"
    print(f"shape AbsRel and AbsRel, on {len(parts[0])} frames of the clips that were learnt from")
    print(f"and on {len(parts[1])} others")
    for variant in (None, *args.variants):
        model = variant and out / variant / "model.safetensors"
        if model and not model.exists():
            kind = {"renders": "teacher", "strong": "shading"}.get(variant, variant)
            if not (folder := out / f"{kind}_labels").exists():
                write_labels(args.examination, kind, backend, folder)
            if not recipe.exists():
                budget = plan.Budget(backend.card, seconds=1e9, sample_seconds=1)
                plan.write_recipe(recipe, budget, "bundled", folder, 100, "an examination")
            changes = [f"unlabelled.0.folder={folder}", f"schedule.steps={args.steps}"]
            if variant == "renders":
                changes += ["adaptation.pseudo_labels=false", "schedule.batch_size=16"]
            with ExitStack() as stack:
                stack.enter_context(patch.object(trainer, "fit_novelty"))  # It changes no depth.
                if variant == "strong":
                    stack.enter_context(patch.object(trainer, "tinted", processed))
                trainer.train(read_recipe(recipe, changes), model.parent)
        scores = [true_scores(part, single_frames(model, part)) for part in parts]
        figures = " | ".join(f"{each.shape_absrel:.4f}, {each.absrel:.3f}" for each in scores)
        print(f"| {variant or 'bundled'} | {figures} |", flush=True)


def relief(power: float) -> Distortion:
    def distort(frame: DepthFrame) -> Array:
        ranges = frame.view_depth * frame.view.range_per_depth
        middle = np.median(ranges[frame.view.from_frame.valid])
        return middle * (ranges / middle) ** power / frame.view.range_per_depth

    return distort


def from_brightness(frame: DepthFrame) -> Array:
    grey = cv2.GaussianBlur(frame.view_rgb.mean(axis=-1), (0, 0), 0.8)
    return 0.012 * (grey / 100 + 0.04) ** -1.2 / frame.view.range_per_depth


def distortions(fixed: Array) -> dict[str, Distortion]:
    rng = np.random.default_rng(0)

    def noisy(frame: DepthFrame) -> Array:
        noise = rng.normal(0, 0.07, (4, 4))
        return frame.view_depth * np.exp(
            cv2.resize(noise, fixed.shape, None, 0, 0, cv2.INTER_CUBIC)
        )

    return {
        "blurred": lambda frame: np.exp(cv2.GaussianBlur(np.log(frame.view_depth), (0, 0), 5)),
        "noisy": noisy,
        "tilted": lambda frame: frame.view_depth * np.exp(0.2 * frame.view.rays[0]),
        "flatter": relief(0.8),
        "deeper": relief(1.2),
        "brightness": from_brightness,
        "flat": lambda frame: np.full_like(frame.view_depth, 0.012),
        "constant": lambda frame: fixed,
    }


def rank(args: argparse.Namespace) -> None:
    source = open_input(args.examination, ReaderOptions(truth=True))
    clips = Clips.of(source.count, 1).held_out
    held_out, starts = {*chain(*clips)}, {clip.start for clip in clips}
    items = [item for item in source if item.truth or item.number in held_out]
    rows = []

    def add(name: str, frames: list[DepthFrame]) -> None:
        meter = ConsistencyMeter(len(held_out))
        for item, frame in zip(items, frames, strict=True):
            if item.number in held_out:
                meter.add(frame, item.time, item.number in starts)
        found = Consistency.of(meter.residuals().values())
        rows.append([true_scores(items, frames).shape_absrel, *found[:3]])
        print(f"| {name} | {' | '.join(f'{value:.4f}' for value in rows[-1])} |", flush=True)

    def correlate(what: str) -> None:
        truth, *scores = np.transpose(rows)
        ranks = ", ".join(f"{spearmanr(truth, each)[0]:.2f}" for each in scores)
        print(f"rank correlations over {len(rows)} {what}: {ranks}")

    print(f"| Model | True shape AbsRel | {' | '.join(Consistency._fields[:3])} |")
    add("bundled", bundled := single_frames(None, items))
    for model in args.models:
        add(f"{model.parent.name}/{model.stem}", single_frames(model, items))
    correlate("trained models")
    for name, distort in distortions(bundled[0].view_depth).items():
        add(
            name,
            [f if f.refusal else replace(f, view_depth=np.float32(distort(f))) for f in bundled],
        )
    correlate("models and distortions")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    ablating, ranking = commands.add_parser("ablate"), commands.add_parser("rank")
    for command, run in ((ablating, ablate), (ranking, rank)):
        command.add_argument("examination", type=Path)
        command.set_defaults(run=run)
    ablating.add_argument("--out", type=Path, required=True)
    ablating.add_argument("--steps", type=int, default=100)
    ablating.add_argument("--variants", nargs="+", choices=VARIANTS, default=VARIANTS)
    ranking.add_argument("models", type=Path, nargs="+")
    args = parser.parse_args()
    args.run(args)


if __name__ == "__main__":
    main()
