"""Options that several commands share."""

import argparse
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TypeVar, get_args

from mde_core.cli.pose_options import add_pose_source as add_pose_source
from mde_core.cli.pose_options import add_poses as add_poses
from mde_core.cli.pose_options import pose_log_options, with_poses
from mde_core.io.depth_unit import UNIT_FILE, DepthUnit
from mde_core.io.sources.source import DEFAULT_TOLERANCE, ReaderOptions
from mde_core.model.card import Precision
from mde_core.pipeline.estimator import MAX_SCALE_FACTOR, MIN_SCALE_FACTOR, DepthEstimator
from mde_core.runtime.model_files import BACKENDS
from mde_core.utils.errors import InputError
from mde_core.utils.files.folders import locked_file
from mde_core.view.content.framing import SCREENING_THRESHOLD, Framing

Number = TypeVar("Number", int, float)


def between(low: Number, high: Number) -> Callable[[str], Number]:
    """An argparse type for numbers of the bounds' own type."""

    def number(text: str) -> Number:
        value = type(low)(text)
        if not low <= value <= high:
            raise argparse.ArgumentTypeError(f"must be from {low} to {high}")
        return value

    return number


def frame_size(text: str) -> tuple[int, int]:
    """Parse `256` or `1920x1080` as a width and a height."""
    width, _, height = text.lower().partition("x")
    side = between(32, 4096)
    return side(width), side(height or width)


def add_input(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "input",
        type=Path,
        metavar="INPUT",
        help="an image, a folder, a sequence folder, a video or a bag",
    )


def add_output_file(parser: argparse.ArgumentParser, suffix: str) -> None:
    parser.add_argument(
        "--out", type=Path, required=True, metavar=f"FILE{suffix}", help="the file to write"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace an existing file")


def check_output_file(args: argparse.Namespace, *suffixes: str) -> None:
    if args.out.suffix.lower() not in suffixes:
        raise InputError(f"--out must name a file that ends in {suffixes[0]}, not {args.out}")
    if args.out.exists() and not args.overwrite:
        raise InputError(f"{args.out} exists; add --overwrite or choose another --out")


def add_calibration(parser: argparse.ArgumentParser) -> None:
    group = parser.add_mutually_exclusive_group()
    group.add_argument("--camera", type=Path, metavar="YAML", help="a ROS calibration file")
    group.add_argument(
        "--fov",
        type=float,
        metavar="DEG",
        help="the rough way: the angle across the picture's width, for an equidistant lens",
    )


def add_topics(parser: argparse.ArgumentParser, truth: bool = False) -> None:
    add = parser.add_argument_group(
        "bags", "Topics are found by themselves, unless several could be meant."
    ).add_argument
    add("--image-topic", metavar="TOPIC", help="the scope's frames")
    add("--info-topic", metavar="TOPIC", help="their CameraInfo")
    if truth:
        add("--truth-topic", metavar="TOPIC", help="their true depth, or none")
        add("--pose-topic", metavar="TOPIC", help="the camera's true poses, or none")
        add(
            "--tolerance",
            type=between(0.0, 1000.0),
            default=DEFAULT_TOLERANCE * 1e3,
            metavar="MS",
            help="how far the stamps of a frame and its truth may differ (default: %(default)g)",
        )
        parser.add_argument(
            "--depth-unit",
            type=_depth_unit,
            metavar="UNIT",
            help=f"of the true depth, as 0.1mm or 100mm/65535 (or in a folder's {UNIT_FILE})",
        )


def _depth_unit(text: str) -> DepthUnit:
    try:
        return DepthUnit.parse(text)
    except InputError as error:
        raise argparse.ArgumentTypeError(str(error)) from error


def add_ct(parser: argparse.ArgumentParser, purpose: str, required: bool = False) -> None:
    parser.add_argument(
        "--ct",
        type=Path,
        required=required,
        metavar="FILE",
        help=f"the patient's airway, as a mask or a mesh; {purpose}",
    )


def reader_options(args: argparse.Namespace) -> ReaderOptions:
    """Read the options of `add_calibration`, `add_topics` and `add_poses`."""
    topics = {name: value for name, value in vars(args).items() if name.endswith("_topic")}
    wanted = ReaderOptions(args.camera, args.fov, pose_log=pose_log_options(args), **topics)
    if "tolerance" in args:
        wanted = replace(
            wanted, truth=True, tolerance=args.tolerance / 1e3, depth_unit=args.depth_unit
        )
    return with_poses(wanted, args) if "tracked" in args else wanted


def add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model", type=Path, metavar="M", help=".onnx, .safetensors or .engine (default: bundled)"
    )
    add_backend(parser)


def add_scale(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the model's scale").add_argument
    add(
        "--no-steady",
        dest="steady",
        action="store_false",
        help="give each frame the model's own scale, not one averaged over the way travelled",
    )
    add(
        "--scale-factor",
        type=between(MIN_SCALE_FACTOR, MAX_SCALE_FACTOR),
        default=1.0,
        metavar="F",
        help="multiplies the model's scale, for a patient of known size (default: 1)",
    )


def load_estimator(
    args: argparse.Namespace, model: Path | None, ct: Path | None = None
) -> DepthEstimator:
    """Load a model with the options of `add_backend`, `add_scale` and `framing`."""
    return DepthEstimator.load(
        model,
        args.backend,
        framing(args),
        ct=ct,
        steady=args.steady,
        scale_factor=args.scale_factor,
    )


def add_backend(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--backend", choices=BACKENDS, default="auto", help="default: the fastest that is installed"
    )


def add_precision(parser: argparse.ArgumentParser, explanation: str) -> None:
    parser.add_argument(
        "--precision", type=str.lower, choices=get_args(Precision), help=explanation
    )
    parser.add_argument(
        "--calibration",
        type=Path,
        metavar="DIR",
        help="frames from your scope: int8 is fitted to them, and any precision is checked on them",
    )


def add_transport(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--compressed", action="store_true", help="the camera sends JPEG")
    parser.add_argument(
        "--best-effort", action="store_true", help="the camera's images are best-effort"
    )


def add_framing(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--crop",
        default="auto",
        help="auto (default) finds the scope's border, none does not, x,y,width,height looks there",
    )
    parser.add_argument("--mask-file", type=Path, metavar="PNG", help="black on pixels to ignore")


def add_screening(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--no-screening",
        dest="screening",
        action="store_false",
        help="also take pictures that do not look like an airway",
    )
    parser.add_argument(
        "--screening-threshold",
        type=between(0.0, 1.0),
        default=SCREENING_THRESHOLD,
        metavar="P",
        help="the least probability of a clear airway that is taken (default: %(default)g)",
    )
    parser.add_argument(
        "--no-calibration-check",
        dest="check_calibration",
        action="store_false",
        help="also take a calibration that seems not to fit the picture, as with unusual optics",
    )


def framing(args: argparse.Namespace) -> Framing:
    """Read the options of `add_framing` and `add_screening`."""
    checks = args.screening, args.check_calibration, args.screening_threshold
    return Framing.parse(args.crop, args.mask_file, *checks)


@contextmanager
def output_file(args: argparse.Namespace, *suffixes: str) -> Iterator[None]:
    """Keep `--out` for this command, from before its work until the file is written."""
    check_output_file(args, *suffixes)
    if args.out.is_dir():
        raise InputError(f"{args.out} is a folder; --out must name a file")
    with locked_file(args.out):
        check_output_file(args, *suffixes)  # Another command may just have finished.
        yield
