"""Adapt a model to your scope from its videos, with no true depth. The same command resumes."""

import argparse
import hashlib
import math
from pathlib import Path

from mde_core.cli import options
from mde_core.cli.reporting import loading_torch, report_input, report_problems
from mde_core.io.sources.factory import open_inputs
from mde_core.utils.errors import ThresholdError
from mde_core.utils.files.text import printable

EXAMPLE = "mde adapt case1.mp4 case2.mp4 --camera camera.yaml --out adapted"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("inputs", type=Path, nargs="+", metavar="INPUT", help="videos or bags from one scope")
    add(
        "--out",
        type=Path,
        required=True,
        metavar="DIR",
        help="gets model.onnx, model.safetensors and report.html",
    )
    options.add_calibration(parser)
    add("--model", type=Path, metavar="M", help="a .safetensors to start from (default: bundled)")
    add(
        "--minutes",
        type=options.between(0.0, 10_000.0),
        default=15.0,
        metavar="N",
        help="about how long it may take on this machine (default: %(default)g)",
    )
    options.add_ct(parser, "it corrects the labels, and gives them their scale")
    options.add_framing(parser)
    options.add_screening(parser)
    options.add_poses(parser)
    options.add_topics(parser)


def run(args: argparse.Namespace) -> None:
    framing = options.framing(args)
    sources = open_inputs(args.inputs, options.reader_options(args))
    for source in sources:
        report_input(source)
    with loading_torch():
        from mde_core.train.adaptation.job import GRAPH, REPORT, Job, adapt
    command = _digest(args, [source.count for source in sources])
    found = adapt(Job(sources, framing, args.model, args.ct, 60 * args.minutes, command), args.out)
    for source in sources:
        report_problems(source)
    before, after = found.scores
    print(f"on {found.frames} held-out frames, before and after (lower is better):")
    for name, old, new in zip(before._fields, before, after, strict=True):
        if not math.isnan(old):
            print(f"  {name} {old:.4f}, {new:.4f}")
    if found.scale_change:
        print(found.scale_change)
    print(printable(f"wrote {args.out / GRAPH}\nThe report: {args.out / REPORT}"))
    if found.failures:
        raise ThresholdError(
            f"the adapted model is not shown to be better, so keep the earlier one: "
            f"{'; '.join(found.failures)}"
        )


def _digest(args: argparse.Namespace, counts: list[int]) -> str:
    """Tell one command from another, without keeping the names of its files."""
    asked = {name: value for name, value in vars(args).items() if name not in ("out", "run")}
    asked["inputs"] = [path.resolve() for path in args.inputs]
    return hashlib.sha256(ascii((sorted(asked.items()), counts)).encode()).hexdigest()
