"""Trains the compact network briefly with one change at a time (docs/model.md)."""

import argparse
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec

from mde_core import DepthEstimator
from mde_core.evaluation.run import score_sources
from mde_core.io.sources.factory import open_sequences
from mde_core.train.data.sets import gather_sources
from mde_core.train.recipe import VIT_DEFAULTS, Source, read_recipe
from mde_core.utils.workers import cores

RECIPE = Path(__file__).parents[1] / "training/bundled.yaml"
PATIENTS = 16
# name: the loss, attention blocks, and the recipe's sources that it learns from
ROWS = {
    "SiLog, as in the paper": (VIT_DEFAULTS["loss"], 0, (0, 1)),
    "L1 in log depth, and of shape": ({"gradient": 0}, 0, (0, 1)),
    "+ edges at two scales": ({}, 0, (0, 1)),
    "+ attention": ({}, 4, (0, 1)),
    "+ half the views cluttered": ({}, 4, (2, 1)),
}


def trained(number: int, args: argparse.Namespace) -> Path:
    loss, blocks, sources = list(ROWS.values())[number]
    bundled, run = read_recipe(RECIPE), args.out / str(number)
    folders = [f"{bundled.train[n].folder}/{p:04d}" for n in sources for p in range(PATIENTS)]
    recipe = {
        "model": {"attention_blocks": blocks},
        "train": [Source(folder) for folder in folders],
        "validation": [Source(f"{bundled.validation[0].folder}/0000")],
        "schedule": {"steps": args.steps},
        "loss": loss,
    }
    if not (run / "model.safetensors").exists():
        (file := run.with_suffix(".yaml")).write_bytes(msgspec.yaml.encode(recipe))
        command = [sys.executable, "-m", "mde_core.train", file, "--out", run]
        subprocess.run(command, env=os.environ | {"OMP_NUM_THREADS": "1"}, check=True)
    return run / "model.safetensors"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/ablation"))
    parser.add_argument("--steps", type=int, default=300)
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    bundled = read_recipe(RECIPE)
    gather_sources(bundled)  # Renders what is missing.
    with ThreadPoolExecutor(cores()) as pool:
        models = list(pool.map(lambda number: trained(number, args), range(len(ROWS))))
    sets = [open_sequences(Path(source.folder), truth=True) for source in bundled.validation]
    print("| | Clean: AbsRel, shape | Cluttered: AbsRel, shape |\n|---|---|---|")
    for name, model in zip(ROWS, models, strict=True):
        estimator = DepthEstimator.load(model, steady=False)
        # So few scopes may leave the model a narrower range than the validation sets have.
        estimator.card = estimator.card.for_any_scope()
        scores = [score_sources(estimator, each).overall for each in sets]
        print(f"| {name} |", *(f"{s.absrel:.3f}, {s.shape_absrel:.3f} |" for s in scores))


if __name__ == "__main__":
    main()
