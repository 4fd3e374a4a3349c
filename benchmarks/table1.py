"""Rebuilds the paper's Table 1: renders, trains CUT and every row, and scores them.

The same command resumes. Checkpoints are chosen on rendered validation patients, never on TEST.
"""

import argparse
import math
import os
import subprocess
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import msgspec
from table_formats import Result, write_tables

from mde_core import DepthEstimator
from mde_core.evaluation.metrics import Scores
from mde_core.evaluation.run import score_sources
from mde_core.io.sources.factory import open_sequences
from mde_core.sim.dataset import render_dataset
from mde_core.sim.simulation import Simulation
from mde_core.utils.workers import cores

RECIPES = Path(__file__).resolve().parents[1] / "training"


@dataclass(frozen=True)
class Scale:
    render_size: int
    patients: int
    views: int
    cut: str
    overrides: str


PAPER = Scale(518, 50, 100, "", "")
SMALL = Scale(
    256,
    40,
    40,
    "--size 154 --width 16 --blocks 5 --steps 2000 --checkpoint-every 250",
    "model.input_size=154 schedule.steps=240 schedule.batch_size=8 schedule.checkpoint_every=80 "
    "schedule.learning_rate=2e-5",
)


@dataclass(frozen=True)
class Row:
    method: str
    recipe: str
    weights: str  # "start", "depth_anything", "endoomni" or "none".
    seeds: int = 1
    on_top_of_uda: bool = False
    translated: bool = True

    def folder(self, seed: int) -> Path:
        return Path(f"runs/{self.recipe}{'' if self.translated else '_untranslated'}_{seed}")


ROWS = [
    Row("Zero-shot", "zero_shot", "depth_anything"),
    Row("Baseline (UDA)", "uda_scratch", "none"),
    Row("Baseline (UDA)", "uda", "start", seeds=3),
    Row("RG-UDA", "rg_uda", "start", seeds=3, on_top_of_uda=True),
    Row("DFA", "dfa", "start", on_top_of_uda=True),
    Row("Baseline + DIFL", "uda_difl", "start"),
    Row("Baseline + CON", "uda_con", "start"),
    Row("Proposed", "proposed", "start", seeds=3),
    Row("Proposed", "proposed_endoomni", "endoomni"),
    Row("No translation (not in the paper)", "uda", "start", translated=False),
]


def mde(result: Path, *words: object, threads: int | None = None) -> None:
    """Run a command, unless its result is there."""
    if result.exists():
        return
    print(f"mde {words[0]}: {result}", flush=True)
    environment = os.environ | ({"OMP_NUM_THREADS": str(threads)} if threads else {})
    command = [sys.executable, "-m", "mde_core", *map(str, words)]
    subprocess.run(command, env=environment, check=True)


def make_data(args: argparse.Namespace, scale: Scale) -> None:
    def render(folder: str, patients: int, views: int, seed: int, ct: Path | None = None) -> None:
        simulation = Simulation(
            patients,
            1,
            views,
            scale.render_size,
            ct and str(ct),
            seed=seed,
            like=str(args.real),
            plain=True,
        )
        render_dataset(simulation, Path("data/renders", folder))

    share = scale.patients // 2 if args.ct else 0
    render("train/procedural", scale.patients - share, scale.views, seed=11)
    if args.ct:
        render("train/ct", share, scale.views, seed=12, ct=args.ct)
    render("validation", 8, scale.views // 3, seed=13)
    translator, translated = Path("runs/cut/translator.safetensors"), Path("data/translated")
    domains = "data/renders/train", args.real
    mde(translator, "translate", "train", *domains, "--out", "runs/cut", *scale.cut.split())
    mde(
        translated / "validation",
        "translate",
        "apply",
        translator,
        "data/renders",
        "--out",
        translated,
    )


def train(row: Row, seed: int, args: argparse.Namespace, weights: dict[str, Path | None]) -> None:
    data = "data/translated" if row.translated else "data/renders"
    start = f"runs/uda_{seed}/best.safetensors" if row.on_top_of_uda else weights[row.weights]
    settings = [
        *(SMALL if args.small else PAPER).overrides.split(),
        f"seed={seed}",
        f"model.start_from={quoted(start)}",
        f"train=[{{folder: {data}/train}}]",
        f"validation=[{{folder: {data}/validation}}]",
        f"unlabelled=[{{folder: {quoted(args.real)}}}]",
    ]
    if row.recipe in ("zero_shot", "rg_uda"):
        settings.append("schedule.steps=0")  # RG-UDA's network is the baseline's.
    out = row.folder(seed)
    threads = max(1, cores() // args.jobs)
    words = "train", RECIPES / f"{row.recipe}.yaml", "--out", out, "--set", *settings
    mde(out / "model.safetensors", *words, threads=threads)


def train_all(
    runs: list[tuple[Row, int]], args: argparse.Namespace, weights: dict[str, Path | None]
) -> None:
    jobs: dict[Path, Future[None]] = {}

    def job(row: Row, seed: int) -> None:
        if row.on_top_of_uda:
            jobs[Path(f"runs/uda_{seed}")].result()
        train(row, seed, args, weights)

    with ThreadPoolExecutor(args.jobs) as pool:
        for row, seed in sorted(runs, key=lambda run: run[0].on_top_of_uda):
            jobs[row.folder(seed)] = pool.submit(job, row, seed)
    for finished in jobs.values():
        finished.result()


def quoted(path: Path | str | None) -> str:
    return msgspec.json.encode(path and str(path)).decode()


def score(folder: Path, test: Path) -> tuple[Scores, Scores]:
    estimator = DepthEstimator.load(folder / "best.safetensors")
    overall, mask, boundary = score_sources(estimator, open_sequences(test, truth=True))
    # The paper scores on its mask. Sequences with none are scored on every pixel.
    return (overall if math.isnan(mask.d1) else mask), boundary


def parse_arguments() -> argparse.Namespace:
    def path(text: str) -> Path:
        if not Path(text).exists():
            raise argparse.ArgumentTypeError(f"{text} does not exist")
        return Path(text).resolve()

    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("real", type=path, metavar="REAL", help="unlabelled sequences, with camera.yaml")
    add("test", type=path, metavar="TEST", help="labelled sequences from the same scope")
    add("--out", type=Path, required=True, metavar="DIR", help="gets table1.md, .csv and .tex")
    add("--ct", type=path, help="a mask or mesh, whose variations are half of the renders")
    add("--depth-anything", type=path, metavar="M", help="imported; default start: DINOv2")
    add("--endoomni", type=path, metavar="M", help="imported")
    add("--small", action="store_true", help="a size that two CPU cores can train")
    add("--jobs", type=int, default=1, help="rows to train at once")
    return parser.parse_args()


def claim_folder(args: argparse.Namespace) -> None:
    """Finished runs are reused, so they must come from the same inputs."""
    inputs = [
        str(getattr(args, name)) for name in ("real", "ct", "depth_anything", "endoomni", "small")
    ]
    record, content = Path("inputs.json"), msgspec.json.encode(inputs)
    if record.exists() and record.read_bytes() != content:
        sys.exit(f"{args.out} holds runs with other options; choose another --out")
    record.write_bytes(content)


def main() -> None:
    args = parse_arguments()
    open_sequences(args.test, truth=True)  # A wrong path must not wait for the last step.
    args.out.mkdir(parents=True, exist_ok=True)
    os.chdir(args.out)
    claim_folder(args)
    start = args.depth_anything or Path("weights/dinov2.safetensors")
    if args.depth_anything is None:
        mde(start, "import", "facebook/dinov2-small", "--out", start)
    make_data(args, SMALL if args.small else PAPER)
    weights = {
        "none": None,
        "start": start,
        "depth_anything": args.depth_anything,
        "endoomni": args.endoomni,
    }
    names = {"none": "none", "depth_anything": "Depth Anything V2", "endoomni": "EndoOmni"}
    names["start"] = names["depth_anything"] if args.depth_anything else "DINOv2"
    rows = [row for row in ROWS if row.weights == "none" or weights[row.weights]]
    runs = [(row, seed) for row in rows for seed in range(row.seeds)]
    train_all(runs, args, weights)
    results = [
        Result(
            row.method,
            names[row.weights],
            [score(row.folder(seed), args.test) for each, seed in runs if each is row],
        )
        for row in ROWS
    ]
    print(write_tables(results, Path("table1")))


if __name__ == "__main__":
    main()
