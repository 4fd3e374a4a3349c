"""Score and compare models on bags, sequences or videos, and write a report."""

import argparse
import math
import os
import re
import sys
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import msgspec

from mde_core.cli import options
from mde_core.cli.reporting import report_input, report_problems
from mde_core.evaluation.frame_table import FrameTable
from mde_core.evaluation.methods import Method, Model, Recorded
from mde_core.evaluation.results import Results
from mde_core.evaluation.run import evaluate, short_names
from mde_core.evaluation.summary import Summary, figure, summarise
from mde_core.evaluation.thresholds import Threshold, with_defaults
from mde_core.io.sources.discovery import find_left_out
from mde_core.io.sources.factory import open_inputs
from mde_core.io.trajectories.poses import write_poses
from mde_core.pipeline.outputs.localization import trajectory_of
from mde_core.runtime.model_files import BUNDLED_NAME
from mde_core.utils.errors import InputError, ThresholdError
from mde_core.utils.files.folders import atomic_path, locked
from mde_core.utils.files.results import not_ours, read_record
from mde_core.utils.files.text import printable

EXAMPLE = "mde evaluate bags/ --model bundled --model scope.onnx --out report"
FILES = ("metrics.json", "frames.csv", "report.html")
TRAJECTORY = re.compile(r"trajectory(_[0-9]+_[0-9]+)?\.txt")
LEFT_OUT_SHOWN = 20
BRIEF_SCORES = {"d1": ".3f", "absrel": ".3f", "rmse_mm": ".2f", "answered": ".1%"}
BRIEF_LOCALIZATION = {"position_error_mm": ".2f", "angle_error_deg": ".1f"}
BRIEF_TRACKING = {
    "tracked_share": ".1%",
    "position_error_mm": ".2f",
    "within_5mm_share": ".1%",
    "over_10mm_share": ".1%",
    "airway_right_share": ".1%",
    "recovery_s": ".2f",
}
BRIEF_BEHAVIOUR = {"coverage": ".1%", "flicker": ".2%", "inconsistency": ".4f"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "inputs",
        type=Path,
        nargs="+",
        metavar="INPUT",
        help="bags, sequence folders, C3VD folders, videos, or folders of these",
    )
    add("--out", type=Path, required=True, metavar="DIR", help=f"gets {', '.join(FILES)}")
    options.add_calibration(parser)
    add(
        "--model",
        type=Path,
        action="append",
        default=[],
        metavar="M",
        help=f"a model file, or {BUNDLED_NAME} (the default); repeat it to compare models",
    )
    options.add_backend(parser)
    add("--recorded", action="store_true", help="score the depth that was recorded in the bags")
    add("--depth-topic", metavar="TOPIC", help="the same, and names its topic")
    add(
        "--surface",
        type=Path,
        metavar="MESH",
        help="the CT's airway wall, to score the registration of single frames on",
    )
    add(
        "--known",
        type=Path,
        metavar="FILE",
        help="a table of pixel pairs with their true distance, or of a bore's true diameter",
    )
    options.add_ct(parser, "it gives the depth its scale, and the tracking in it is scored")
    options.add_framing(parser)
    options.add_screening(parser)
    for option, side, example in (("--min", "below", "d1=0.8"), ("--max", "above", "absrel=0.2")):
        add(
            option,
            type=_threshold(is_maximum=option == "--max"),
            action="append",
            default=[],
            metavar="SCORE=VALUE",
            help=f"exit with {ThresholdError.exit_status} if a score is {side} this ({example})",
        )
    add("--overwrite", action="store_true", help="replace an earlier evaluation in DIR")
    options.add_scale(parser)
    options.add_poses(parser)
    options.add_topics(parser, truth=True)


def run(args: argparse.Namespace) -> None:
    with locked(args.out):
        _evaluate(args)


def _evaluate(args: argparse.Namespace) -> None:
    from mde_core.evaluation.report.page import render_page

    paths = [args.out / name for name in FILES]
    earlier = [path for path in paths if os.path.lexists(path)]
    record = read_record(paths[0], "models", "inputs")
    if earlier and record is None:
        raise not_ours(earlier[0], "evaluate")
    if earlier and not args.overwrite:
        raise InputError(f"{earlier[0]} exists; add --overwrite or choose another --out")
    reader = replace(options.reader_options(args), recorded=args.recorded or bool(args.depth_topic))
    sources = open_inputs(args.inputs, reader)
    if args.known and args.known.is_file() and len(sources) > 1:
        raise InputError(
            f"{args.known} cannot hold the lengths of {len(sources)} inputs; give --known the name "
            "of a file that each input's folder has"
        )
    methods = _methods(args, reader.recorded)
    trajectories = _trajectory_names(methods, len(sources)) if args.ct else []
    listed = (record or {}).get("trajectories")
    ours = {str(name) for name in listed} if isinstance(listed, list) else set()
    for name in trajectories:
        if name not in ours and os.path.lexists(args.out / name):
            raise not_ours(args.out / name, "evaluate")
    for source in sources:
        report_input(source)
    left_out = _left_out(args)

    with ExitStack() as stack:
        # The metrics get their name first, since they mark the others as ours.
        tracks = [stack.enter_context(atomic_path(args.out / name)) for name in trajectories]
        page, table, metrics = (stack.enter_context(atomic_path(path)) for path in paths[::-1])
        with table.open("w", newline="", encoding="utf-8") as file:
            results = evaluate(sources, methods, FrameTable(file), args.surface, args.known)
        summary = summarise(results, reader.tolerance)
        summary["left_out"], summary["trajectories"] = left_out, trajectories
        _write_trajectories(tracks, results)
        summary["failures"] = [
            failure
            for model in summary["models"]
            for limit in with_defaults(args.min + args.max, model)
            if (failure := limit.failure(model))
        ]
        metrics.write_bytes(msgspec.json.format(msgspec.json.encode(summary)))
        page.write_text(render_page(results, summary), encoding="utf-8")
    for name in filter(TRAJECTORY.fullmatch, ours - {*trajectories}):
        (args.out / name).unlink(missing_ok=True)
    for index, source in enumerate(sources):
        report_problems(source)
        for problem in results.tracking_problems(index):
            print(printable(f"warning: {source.path}: {problem}"), file=sys.stderr)
    print(*_in_brief(summary), printable(f"The report: {paths[-1]}"), sep="\n")
    if summary["failures"]:
        raise ThresholdError("; ".join(summary["failures"]))


def _trajectory_names(methods: list[Method], sources: int) -> list[str]:
    """One for each model and input. Several are numbered as `metrics.json` lists those."""
    models = sum(isinstance(method, Model) for method in methods)
    if not models:
        raise InputError("--ct needs a model, since recorded depth is scored as it is; add --model")
    names = [f"trajectory_{m}_{s}.txt" for m in range(models) for s in range(sources)]
    return names if len(names) > 1 else ["trajectory.txt"]


def _write_trajectories(paths: list[Path], results: Results) -> None:
    """Only tracked frames get a row, since evo takes no NaN."""
    tracks = (track for method in results.methods for track in method.tracks)
    for path, track in zip(paths, tracks, strict=True):
        frames = [frame for frame in track.frames if frame.found.pose is not None]
        times, found = [each.seconds for each in frames], [each.found for each in frames]
        write_poses(path, trajectory_of(times, found))


def _left_out(args: argparse.Namespace) -> list[str]:
    """Print what belongs to no input, and return it by its names within the folders given."""
    paths = [path for path in find_left_out(args.inputs) if path.absolute() != args.out.absolute()]
    for path in paths[:LEFT_OUT_SHOWN]:
        print(printable(f"left out: {path}"), file=sys.stderr)
    if (rest := len(paths) - LEFT_OUT_SHOWN) > 0:
        print(f"left out: {rest} more, which {FILES[0]} lists", file=sys.stderr)
    roots = (next(filter(path.is_relative_to, args.inputs)) for path in paths)
    return [printable(str(path.relative_to(root))) for path, root in zip(paths, roots, strict=True)]


def _threshold(is_maximum: bool) -> Callable[[str], Threshold]:
    def threshold(text: str) -> Threshold:
        try:
            return Threshold.parse(text, is_maximum)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from error

    return threshold


def _methods(args: argparse.Namespace, recorded: bool) -> list[Method]:
    files = list(dict.fromkeys(args.model or [Path(BUNDLED_NAME)] * (not recorded)))
    if not files and (args.scale_factor != 1 or not args.steady):
        raise InputError("--no-steady and --scale-factor need a model; add --model")
    methods: list[Method] = [
        Model(name, options.load_estimator(args, file), args.ct)
        for name, file in zip(short_names(files), files, strict=True)
    ]
    methods += [Recorded(options.framing(args))] * recorded
    for method in methods:
        print(f"{method.name}: {method.description}", file=sys.stderr)
    return methods


def _in_brief(summary: Summary) -> list[str]:
    paired = sum(each["paired_frames"] for each in summary["inputs"])
    lines = [f"{summary['frames']} frames, of which {paired} have a true depth"]
    for model in summary["models"]:
        shown = BRIEF_SCORES if model["scored_frames"] else BRIEF_BEHAVIOUR
        shown = shown if math.isnan(model["position_error_mm"]) else shown | BRIEF_LOCALIZATION
        figures = ", ".join(f"{name} {figure(model[name], spec)}" for name, spec in shown.items())
        extent = f"{model['scored_frames']} frames scored, {model['rejected_frames']} rejected"
        lines.append(f"{model['model']}: {figures} ({extent})")
        if scores := model["tracking"]:
            shown_here = (f"{name} {figure(scores[name], f)}" for name, f in BRIEF_TRACKING.items())
            lines.append(f"{model['model']} in the CT: {', '.join(shown_here)}")
        lines += [f"{model['model']}: {line}" for line in model["scale_summary"]]
        if model["known"]:
            lines += _known_in_brief(model["model"], model["known"])
    return lines + [str(each) for each in summary["comparison"]]


def _known_in_brief(model: str, known: Summary) -> list[str]:
    missing = [row for row in known["lengths"] if not row["measured_frames"]]
    count = len(known["lengths"])
    lines = [f"{model}: {count - len(missing)} of {count} known lengths measured"]
    if len(missing) < count:
        lines[0] += f", mae_mm {known['mae_mm']:.2f}, bias_mm {known['bias_mm']:+.2f}"
        error, option = figure(known["factor_standard_error"], ".3f"), known["scale_factor"]
        advice = "" if math.isnan(option) else f": give --scale-factor {option:.3f}"
        lines.append(
            f"{model}: the factor that fits is {known['factor']:.3f} (standard error {error}), "
            f"and leaves mae_mm {known['fitted_mae_mm']:.2f}{advice}"
        )
    for row in missing[:LEFT_OUT_SHOWN]:
        lines.append(printable(f"{model}: line {row['line']} is not measured: {row['reason']}"))
    return lines
