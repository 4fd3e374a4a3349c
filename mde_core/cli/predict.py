"""Write metric depth for images, a video or a bag."""

import argparse
import sys
from collections import Counter
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import msgspec
from tqdm import tqdm

from mde_core.cli import options
from mde_core.cli.reporting import report_input, report_problems, stopping_cleanly
from mde_core.cli.savers import (
    SCALES_FILE,
    ArraySaver,
    BagSaver,
    PreviewSaver,
    Saver,
    ScaleSaver,
)
from mde_core.content.framing import Framing
from mde_core.errors import InputError
from mde_core.estimator import DepthEstimator
from mde_core.files.folders import atomic_path, replacing
from mde_core.io.bag.files import METADATA, STORAGE_NAME
from mde_core.io.discovery import BAG_FILE, PREVIEW_VIDEO, RECORD
from mde_core.io.inputs import open_input
from mde_core.io.node_topics import TYPES
from mde_core.io.source import Input
from mde_core.playback import Answer, Playback

EXAMPLE = "mde predict video.mp4 --camera camera.yaml --out results --preview"
RESULTS = ("depth/*.npy", "uncertainty/*.npy", "preview/*.jpg", PREVIEW_VIDEO, SCALES_FILE)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    options.add_input(parser)
    add("--out", type=Path, required=True, metavar="DIR", help="gets depth/ and uncertainty/")
    options.add_calibration(parser)
    options.add_model(parser)
    options.add_framing(parser)
    options.add_screening(parser)
    add("--preview", action="store_true", help="also save frame and depth side by side")
    add("--bag", action="store_true", help="make DIR a ROS 2 bag of the node's topics instead")
    add(
        "--topics",
        type=_topic_list,
        metavar="A,B",
        help=f"what --bag holds (default: all of {', '.join(TYPES)})",
    )
    add("--overwrite", action="store_true", help="replace earlier results in DIR")
    options.add_poses(parser)
    options.add_topics(parser)


def run(args: argparse.Namespace) -> None:
    if args.topics and not args.bag:
        raise InputError("--topics says what --bag writes; to choose the input, use --image-topic")
    source = open_input(args.input, options.reading(args))
    report_input(source)
    earlier = _earlier_results(args)
    estimator = DepthEstimator.load(
        args.model, args.backend, Framing.parse(args.crop, args.mask_file, args.screening)
    )
    playback = Playback(estimator, source)
    print(estimator.describe(), file=sys.stderr)

    savers: list[Saver] = []
    outcomes: Counter[str] = Counter()
    scales: Counter[str] = Counter()  # By what kept the poses from setting it.
    reasons: dict[str, str | None] = {}
    with stopping_cleanly(), ExitStack() as stack:
        for item in tqdm(source, total=source.count or None, unit="frame"):
            answer = playback(item)
            if not savers:
                out = stack.enter_context(replacing(args.out, earlier))
                _save_record(out, args.bag, estimator, answer)
                savers = [stack.enter_context(closing(each)) for each in _savers(out, args, source)]
            for saver in savers:
                saver.save(item, answer)
            outcomes[answer.outcome] += 1
            if answer.frame and not answer.rejection:
                scales[answer.frame.scale.note] += 1
            reasons.setdefault(answer.outcome, answer.rejection)
    report_problems(source)
    if args.tracked:
        scaled = scales.pop("", 0)
        rest = "".join(f"; for most others, {note}" for note, _ in scales.most_common(1))
        print(f"poses set the scale of {scaled} frames{rest}")
    if dropped := outcomes.pop("dropped", 0):
        print(f"warning: {dropped} frames have no depth ({reasons['dropped']})", file=sys.stderr)
    note = (
        f" ({outcomes['refused']} are all NaN: {reasons['refused']})" if outcomes["refused"] else ""
    )
    print(
        f"wrote {outcomes.total()} depth maps to {args.out / ('' if args.bag else 'depth')}{note}"
    )


def _topic_list(text: str) -> list[str]:
    names = [name.strip("/").removeprefix("endoscope/") for name in text.replace(",", " ").split()]
    if not names or not set(names) <= set(TYPES):
        raise argparse.ArgumentTypeError(f"choose from {', '.join(TYPES)}")
    return names


def _savers(out: Path, args: argparse.Namespace, source: Input) -> list[Saver]:
    main = BagSaver(out, args.topics or list(TYPES)) if args.bag else ArraySaver(out)
    previews = [PreviewSaver(out, source.frame_rate)] if args.preview else []
    return [main, *previews, *([ScaleSaver(out)] if args.tracked else [])]


def _earlier_results(args: argparse.Namespace) -> list[Path]:
    patterns = (*RESULTS, BAG_FILE, METADATA) if _holds_our_bag(args.out) else RESULTS
    earlier = [path for pattern in patterns for path in args.out.glob(pattern)]
    for path in args.out.glob("*") if args.bag else ():
        if path not in earlier and (path.name == METADATA or STORAGE_NAME.fullmatch(path.name)):
            raise InputError(f"{path} belongs to another bag; choose another --out")
    if not earlier:
        return []
    # A data set's labels may be depth/*.npy too.
    if not (args.out / RECORD).is_file():
        raise InputError(f"{earlier[0]} was not written by mde predict; choose another --out")
    if not args.overwrite:
        raise InputError(
            f"{args.out} already holds results; add --overwrite or choose another --out"
        )
    if args.input.resolve() in {each.resolve() for path in earlier for each in (path, path.parent)}:
        raise InputError(f"the results in {args.out} would replace the input; choose another --out")
    return earlier


def _holds_our_bag(out: Path) -> bool:
    with suppress(OSError, msgspec.DecodeError):
        record = msgspec.json.decode((out / RECORD).read_bytes(), type=dict)
        return bool(record.get("bag")) and (out / BAG_FILE).is_file()
    return False


def _save_record(out: Path, bag: bool, estimator: DepthEstimator, first: Answer) -> None:
    record = {
        "model": estimator.card,
        "backend": estimator.backend.name,
        "camera": first.frame.camera if first.frame else None,
        "bag": bag,
    }
    with atomic_path(out / RECORD) as partial:
        partial.write_bytes(msgspec.json.format(msgspec.json.encode(record, enc_hook=float)))
