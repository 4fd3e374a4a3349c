"""Write metric depth for images, a video or a bag."""

import argparse
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing
from itertools import product
from pathlib import Path

from tqdm import tqdm

from mde_core.cli import options
from mde_core.cli.predict_folder import PredictFolder
from mde_core.cli.reporting import report_ct, report_input, report_problems
from mde_core.cli.savers import ArraySaver, BagSaver, PreviewSaver, Saver, ScaleSaver
from mde_core.io.messages.topics import CT_POSE, TYPES
from mde_core.io.sources.factory import open_input
from mde_core.io.sources.source import FrameSource, InputFrame, LeftOut, file_for
from mde_core.pipeline.ct_scaler import misfit_warnings
from mde_core.pipeline.pipeline import FrameResult
from mde_core.pipeline.playback import Playback
from mde_core.pipeline.scale_tally import ScaleTally
from mde_core.utils.errors import InputError, ModelError
from mde_core.utils.files.folders import locked
from mde_core.utils.files.results import Place
from mde_core.utils.files.text import printable

EXAMPLE = "mde predict video.mp4 --camera camera.yaml --out results --preview"
TOPICS = [*TYPES, CT_POSE]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    options.add_input(parser)
    add(
        "--out",
        type=Path,
        required=True,
        metavar="DIR",
        help="gets a folder for each output",
    )
    options.add_calibration(parser)
    options.add_model(parser)
    options.add_ct(parser, "it gives the depth its scale")
    options.add_framing(parser)
    options.add_screening(parser)
    add("--preview", action="store_true", help="also save frame and depth side by side")
    add("--bag", action="store_true", help="make DIR a ROS 2 bag of the node's topics instead")
    add(
        "--topics",
        type=_topic_list,
        metavar="A,B",
        help=f"what --bag holds (default: all of {', '.join(TOPICS)})",
    )
    add("--overwrite", action="store_true", help="replace earlier results in DIR")
    options.add_scale(parser)
    options.add_poses(parser)
    options.add_topics(parser)


def run(args: argparse.Namespace) -> None:
    if args.topics and not args.bag:
        raise InputError("--topics says what --bag writes; to choose the input, use --image-topic")
    source = open_input(args.input, options.reader_options(args))
    report_input(source)
    with locked(args.out):
        _predict(args, source, PredictFolder(args.out, args.input, args.bag, args.overwrite))


def _predict(args: argparse.Namespace, source: FrameSource, folder: PredictFolder) -> None:
    ct = file_for(source, args.ct) if args.ct else None
    estimator = options.load_estimator(args, args.model, ct)
    playback = Playback(estimator, source)
    print(estimator.describe(), file=sys.stderr)
    report_ct(estimator.ct_scaler)

    savers: list[Saver] = []
    unsaved: list[tuple[InputFrame | LeftOut, FrameResult]] = []
    outcomes = playback.counts
    scales = ScaleTally(bool(ct), source.has_tracking)
    reasons: dict[str, str | None] = {}
    ct_fits = []
    with ExitStack() as stack:
        for item in tqdm(source.with_unreadable(), total=source.count or None, unit="frame"):
            if isinstance(item, LeftOut):
                result = FrameResult("dropped", rejection=item.reason)
            else:
                result = playback(item)
                reasons.setdefault(result.outcome, result.rejection)
            unsaved.append((item, result))
            if not savers:
                if result.frame is None:
                    continue  # A model that only fails must not replace earlier results.
                place = stack.enter_context(folder.writing(estimator, result.frame.camera, source))
                savers = [stack.enter_context(closing(s)) for s in _savers(place, args, source)]
            for each, saver in product(unsaved, savers):
                saver.save(*each)
            unsaved.clear()
            scales.add(result.frame)
            if result.frame and result.frame.localization:
                ct_fits.append(result.frame.localization.ct_fits)
        playback.finish()
        playback.require_fitting_calibration()
    reasons["refused"] = playback.mismatch or reasons.get("refused")
    report_problems(source)
    for warning in misfit_warnings(ct_fits):
        print(f"warning: {warning}", file=sys.stderr)
    for line in scales.summary():
        print(printable(line))
    if dropped := outcomes["dropped"]:
        print(f"warning: {dropped} frames have no depth ({reasons['dropped']})", file=sys.stderr)
    note = (
        f" ({outcomes['refused']} are all NaN: {reasons['refused']})" if outcomes["refused"] else ""
    )
    note += f"; {source.unreadable} frames could not be read" * bool(source.unreadable)
    written = outcomes["answered"] + outcomes["refused"]
    print(f"wrote {written} depth maps to {args.out / ('' if args.bag else 'depth')}{note}")
    if failed := outcomes["failed"]:
        raise ModelError(f"{failed} frames have no depth, first {playback.first_failure}")


def _topic_list(text: str) -> list[str]:
    names = [name.strip("/").removeprefix("endoscope/") for name in text.replace(",", " ").split()]
    if not names or not set(names) <= set(TOPICS):
        raise argparse.ArgumentTypeError(f"choose from {', '.join(TOPICS)}")
    return names


def _savers(place: Place, args: argparse.Namespace, source: FrameSource) -> Iterator[Saver]:
    yield BagSaver(place, args.topics or TOPICS, bool(args.ct)) if args.bag else ArraySaver(place)
    if args.preview:
        yield PreviewSaver(place, source.frame_rate)
    if source.has_tracking or args.ct:
        yield ScaleSaver(place)
