"""Rebuilds the paper's Table 1: renders, trains CUT and every row, and scores them.

The same command resumes. Checkpoints are chosen on rendered validation patients, never on TEST.
With --wide-gap, the source is untextured renders with no CUT, and the last checkpoints are scored.
"""

import argparse
import math
import os
import subprocess
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import msgspec
import numpy as np
import torch
from table_formats import Result, write_tables
from table_rows import ROWS, SCALES, WIDE_ROWS, WIDE_SCALES, Row, Scale, run_folder

from mde_core import DepthEstimator
from mde_core.evaluation.metrics import Scores
from mde_core.evaluation.run import score_sources
from mde_core.io.sources.factory import open_sequences
from mde_core.model.weights import build_network, read_model
from mde_core.sim.dataset import render_dataset
from mde_core.sim.simulation import Simulation
from mde_core.train.data.batch import Batch
from mde_core.train.data.samples import Samples
from mde_core.train.methods.histograms import matched
from mde_core.train.methods.probe import Probed, probe
from mde_core.train.recipe import read_recipe
from mde_core.utils.workers import cores

RECIPES = Path(__file__).resolve().parents[1] / "training"
PROBED_FRAMES = 128  # Of each domain.


def mde(result: Path, *words: object, threads: int | None = None) -> None:
    """Run a command, unless its result is there."""
    if result.exists():
        return
    print(f"mde {words[0]}: {result}", flush=True)
    environment = os.environ | ({"OMP_NUM_THREADS": str(threads)} if threads else {})
    command = [sys.executable, "-m", "mde_core", *map(str, words)]
    subprocess.run(command, env=environment, check=True)


def render(args: argparse.Namespace, scale: Scale) -> None:
    name = "untextured" if args.wide_gap else "renders"
    # The wide gap is one of appearance, so its patients have the bundled model's sizes.
    sizes = {"trachea_mm": 16, "scope_mm": 3.4} if args.wide_gap else {}

    def part(folder: str, patients: int, views: int, seed: int, ct: Path | None = None) -> None:
        simulation = Simulation(
            patients,
            1,
            views,
            scale.render_size,
            ct and str(ct),
            seed=seed,
            like=str(args.real),
            plain=True,
            untextured=args.wide_gap,
            **sizes,
        )
        render_dataset(simulation, Path("data", name, folder))

    share = scale.patients // 2 if args.ct else 0
    part("train/procedural", scale.patients - share, scale.views, seed=11)
    if args.ct:
        part("train/ct", share, scale.views, seed=12, ct=args.ct)
    part("validation", scale.validation_patients, scale.views // 3, seed=13)


def translate(args: argparse.Namespace, scale: Scale) -> None:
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


def train(row: Row, seed: int, args: argparse.Namespace, scale: Scale, start: Path | None) -> None:
    settings = [
        *scale.overrides.split(),
        *row.overrides.split(),
        # A row that goes on from a shared start must not repeat its batches.
        f"seed={seed + 100 if args.wide_gap and row.parent else seed}",
        f"model.start_from={quoted(start)}",
        f"train=[{{folder: data/{row.data}/train}}]",
        f"validation=[{{folder: data/{row.data}/validation}}]",
        f"unlabelled=[{{folder: {quoted(args.real)}}}]",
    ]
    if scale.steps:
        # With one checkpoint, the last is also the best.
        steps = scale.steps[bool(row.parent)]
        settings += [f"schedule.steps={steps}", f"schedule.checkpoint_every={steps}"]
    if row.recipe in ("zero_shot", "rg_uda"):
        settings.append("schedule.steps=0")  # RG-UDA's network is the baseline's.
    out = run_folder(row.name, seed)
    threads = max(1, cores() // args.jobs)
    words = "train", RECIPES / f"{row.recipe}.yaml", "--out", out, "--set", *settings
    mde(out / "model.safetensors", *words, threads=threads)


def train_all(
    runs: list[tuple[Row, int]],
    args: argparse.Namespace,
    scale: Scale,
    weights: dict[str, Path | None],
) -> None:
    jobs: dict[Path, Future[None]] = {}

    def job(row: Row, seed: int) -> None:
        start = weights[row.weights]
        if row.parent:
            parent = run_folder(row.parent, seed)
            jobs[parent].result()
            start = parent / "best.safetensors"
        train(row, seed, args, scale, start)

    with ThreadPoolExecutor(args.jobs) as pool:
        for row, seed in sorted(runs, key=lambda run: bool(run[0].parent)):
            jobs[run_folder(row.name, seed)] = pool.submit(job, row, seed)
    for finished in jobs.values():
        finished.result()


def quoted(path: Path | str | None) -> str:
    return msgspec.json.encode(path and str(path)).decode()


def score(folder: Path, test: Path) -> tuple[Scores, Scores]:
    estimator = DepthEstimator.load(folder / "best.safetensors", steady=False)
    overall, mask, boundary = score_sources(estimator, open_sequences(test, truth=True))
    # The paper scores on its mask. Sequences with none are scored on every pixel.
    return (overall if math.isnan(mask.d1) else mask), boundary


def probe_run(folder: Path, *domains: Path) -> Probed:
    """Probe a run's model on frames from all over both domains, coloured as in its training."""
    tensors, card = read_model(folder / "best.safetensors")
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    network = build_network(card).to(device).eval()
    network.load_state_dict(tensors)
    batches = []
    for domain in domains:
        sources = open_sequences(domain, truth=False)
        step = math.ceil(sum(source.count for source in sources) / PROBED_FRAMES)
        thinned = [source.select(range(0, source.count, step)) for source in sources]
        samples = Samples(thinned, card.input_size, card.view, Path("data/probed"))
        batches.append(Batch.of(samples.records(np.arange(len(samples))), device))
    synthetic, real = batches
    if read_recipe(folder / "recipe.yaml").adaptation.match_histograms:
        synthetic = matched(synthetic, real)
    return probe(network, synthetic, real)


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
    add("--dinov2", type=path, metavar="M", help="imported; default: download it")
    add("--endoomni", type=path, metavar="M", help="imported")
    add("--wide-gap", action="store_true", help="train on untextured renders, and probe each row")
    sizes = parser.add_mutually_exclusive_group()
    for size, meaning in (("small", "two CPU cores"), ("medium", "a GPU in minutes")):
        text = f"a size for {meaning}; default: the paper's"
        sizes.add_argument(f"--{size}", action="store_const", dest="size", const=size, help=text)
    parser.set_defaults(size="paper")
    add("--jobs", type=int, default=1, help="rows to train at once")
    return parser.parse_args()


def claim_folder(args: argparse.Namespace) -> None:
    """Finished runs are reused, so they must come from the same inputs."""
    inputs = [str(each) for each in (args.real, args.ct, args.depth_anything, args.endoomni)]
    inputs.append(str(args.size == "small"))
    inputs += [name for name in ("wide_gap", "dinov2") if getattr(args, name)]
    inputs += ["medium"] if args.size == "medium" else []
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
    table, scales = (WIDE_ROWS, WIDE_SCALES) if args.wide_gap else (ROWS, SCALES)
    scale = scales[args.size]
    start = args.depth_anything or args.dinov2 or Path("weights/dinov2.safetensors")
    mde(start, "import", "facebook/dinov2-small", "--out", start)
    render(args, scale)
    if not args.wide_gap:
        translate(args, scale)
    weights = {
        "none": None,
        "start": start,
        "depth_anything": args.depth_anything,
        "endoomni": args.endoomni,
    }
    names = {"none": "none", "depth_anything": "Depth Anything V2", "endoomni": "EndoOmni"}
    names["start"] = names["depth_anything"] if args.depth_anything else "DINOv2"
    rows = [row for row in table if row.weights == "none" or weights[row.weights]]
    runs = [(row, seed) for row in rows for seed in range(max(row.seeds, scale.fewest_seeds))]
    train_all(runs, args, scale, weights)
    results = []
    for row in table:
        folders = [run_folder(row.name, seed) for each, seed in runs if each is row]
        domains = Path("data", row.data, "train"), args.real
        probes = [probe_run(folder, *domains) for folder in folders if args.wide_gap]
        scores = [score(folder, args.test) for folder in folders]
        results.append(Result(row.method, names[row.weights], scores, probes))
    print(write_tables(results, Path("table1")))


if __name__ == "__main__":
    main()
