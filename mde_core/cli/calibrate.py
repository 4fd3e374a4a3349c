"""Make a ROS calibration file from a video of a checkerboard or a ChArUco board."""

import argparse
from typing import get_args

from mde_core.calibration.fit import Family
from mde_core.calibration.solve import calibrate
from mde_core.calibration.views import find_views
from mde_core.cli import options
from mde_core.cli.reporting import report_input, report_problems
from mde_core.io.sources.factory import open_input
from mde_core.io.sources.source import ReaderOptions
from mde_core.utils.files.folders import atomic_path
from mde_core.view.content.framing import Framing
from mde_core.view.model_view import ModelView

EXAMPLE = "mde calibrate board.mp4 --out camera.yaml"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_input(parser)
    options.add_output_file(parser, ".yaml")
    parser.add_argument(
        "--lens", type=str.lower, choices=get_args(Family), help="default: whichever fits better"
    )
    options.add_framing(parser)
    parser.add_argument("--image-topic", metavar="TOPIC", help="in a bag with several cameras")


def run(args: argparse.Namespace) -> None:
    with options.output_file(args, ".yaml", ".yml"):
        _calibrate(args)


def _calibrate(args: argparse.Namespace) -> None:
    # Any lens that is given keeps the input's own calibration, which may be broken, unread.
    source = open_input(args.input, ReaderOptions(fov_deg=90, image_topic=args.image_topic))
    report_input(source)
    found = find_views(source, Framing.parse(args.crop, args.mask_file))
    report_problems(source)
    result = calibrate(found, args.lens)
    with atomic_path(args.out) as partial:
        result.camera.to_yaml(partial)
    camera, degrees = result.camera, ModelView(result.camera, found.picture, 32).degrees
    print(
        f"wrote {args.out}: {camera.lens.model} at {camera.width}x{camera.height}, "
        f"{degrees:.0f} degrees across the picture\n"
        f"{result.views} of {len(found.views)} views fit to {result.error:.2f} px, and its "
        f"angles are repeatable to {result.standard_error:.2%}"
    )
