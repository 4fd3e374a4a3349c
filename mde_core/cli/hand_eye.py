"""Find the hand-eye transform and the video's delay from a recording with a tracker's poses."""

import argparse
import sys

from mde_core.cli import options
from mde_core.cli.pose_options import add_pose_source
from mde_core.cli.reporting import report_input, report_problems
from mde_core.io.sources.factory import open_input
from mde_core.pipeline.estimator import DepthEstimator
from mde_core.utils.files.folders import atomic_path
from mde_core.utils.files.text import printable
from mde_core.utils.units import MM

EXAMPLE = "mde hand-eye video.mp4 --camera camera.yaml --poses tracker.csv --out hand_eye.yaml"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    options.add_input(parser)
    options.add_output_file(parser, ".yaml")
    options.add_calibration(parser)
    add(
        "--start",
        type=options.between(0.0, 1e6),
        default=0.0,
        metavar="S",
        help="skip the recording's first seconds",
    )
    add(
        "--square",
        type=options.between(0.05, 1000.0),
        metavar="MM",
        help="with a board in view, its squares' side, which checks the poses' unit",
    )
    options.add_model(parser)
    options.add_framing(parser)
    options.add_screening(parser)
    add_pose_source(parser)
    options.add_topics(parser)


def run(args: argparse.Namespace) -> None:
    # These load SciPy, which `mde --help` does without.
    from mde_core.calibration.hand_eye.recording import read_recording
    from mde_core.calibration.hand_eye.solve import solve

    with options.output_file(args, ".yaml", ".yml"):
        source = open_input(args.input, options.reader_options(args))
        report_input(source)
        estimator = DepthEstimator.load(
            args.model, args.backend, options.framing(args), steady=False
        )
        recording = read_recording(source, estimator, args.start)
        report_problems(source)
        result = solve(recording, args.square and args.square * MM)
        with atomic_path(args.out) as partial:
            result.to_yaml(partial)
    for warning in result.warnings:
        print(f"warning: {warning}", file=sys.stderr)
    print(printable(f"wrote {args.out}"))
    print(result.describe())
