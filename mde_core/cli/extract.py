"""Turn videos and bags into cropped, unlabelled frames for training."""

import argparse
from pathlib import Path

from mde_core.cli import options
from mde_core.cli.reporting import report_input, report_problems
from mde_core.io.sources.factory import open_input
from mde_core.io.sources.sequence import CAMERA, IMAGES
from mde_core.train.data.extraction.extract import extract_frames
from mde_core.utils.errors import InputError
from mde_core.utils.files.folders import require_empty

EXAMPLE = "mde extract case1.mp4 case2.mp4 --camera camera.yaml --out data/real"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("inputs", type=Path, nargs="+", metavar="INPUT", help="videos, bags, or folders of images")
    add(
        "--out",
        type=Path,
        required=True,
        metavar="DIR",
        help="the sequence folder to make; with several inputs, it gets one for each",
    )
    options.add_calibration(parser)
    options.add_framing(parser)
    options.add_screening(parser)
    options.add_topics(parser)
    add(
        "--every",
        type=options.between(1, 10**6),
        default=1,
        metavar="N",
        help="keep at most the sharpest of every N frames (default: %(default)s)",
    )


def run(args: argparse.Namespace) -> None:
    framing = options.framing(args)
    sources = [open_input(path, options.reader_options(args)) for path in args.inputs]
    names = [path.resolve().name if path.is_dir() else path.stem for path in args.inputs]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"two inputs are named {repeated[0]}; extract each to its own --out")
    folders = [args.out / name for name in names] if len(names) > 1 else [args.out]
    for folder in folders:
        require_empty(folder)
        beside = {path.name for path in folder.parent.glob("*")} - {folder.name, CAMERA}
        if beside == {IMAGES}:
            raise InputError(
                f"{folder.parent} is a sequence, and training would not look inside it for another"
            )
    for source, folder in zip(sources, folders, strict=True):
        report_input(source)
        verdicts = extract_frames(source, framing, folder, args.every)
        kept = verdicts.pop("kept")
        skipped = ", ".join(f"{count} {reason}" for reason, count in verdicts.items()) or "none"
        print(f"wrote {kept} frames to {folder}; skipped {skipped}")
        if not source.calibrated:
            print("it has no camera.yaml, which most training needs; --camera or --fov gives one")
        report_problems(source)
