"""Follow the scope through the patient's CT, and write its poses and a report."""

import argparse
import csv
import math
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from tqdm import tqdm

from mde_core.cli import options
from mde_core.cli.reporting import report_ct, report_input, report_problems
from mde_core.evaluation.report.examination import Examination, render_examination
from mde_core.evaluation.run import short_names
from mde_core.io.sources.factory import open_input
from mde_core.io.sources.source import LOST, FrameSource, InputFrame, LeftOut, file_for, frame_name
from mde_core.io.trajectories.poses import write_poses
from mde_core.io.video.container import DEFAULT_FRAME_RATE
from mde_core.pipeline.ct_scaler import UNNAMED, misfit_warnings
from mde_core.pipeline.estimator import DepthEstimator
from mde_core.pipeline.outputs.localization import (
    localization_of,
    position_deviation,
    trajectory_of,
)
from mde_core.pipeline.pipeline import FrameResult
from mde_core.pipeline.playback import Playback
from mde_core.pipeline.scale_tally import ScaleTally
from mde_core.utils.errors import InputError, ModelError
from mde_core.utils.files.folders import atomic_path, locked
from mde_core.utils.files.results import Journal, not_ours
from mde_core.utils.files.text import printable, spreadsheet_text
from mde_core.utils.units import MM

EXAMPLE = "mde localize video.mp4 --camera camera.yaml --ct airway.nii.gz --out tracked"
FILES = ("poses.txt", "frames.csv", "report.html")
COLUMNS = (
    *("frame", "state", "airway", "seconds", "x_mm", "y_mm", "z_mm", "position_sd_mm"),
    *("scale", "scale_sd", "note", "pose_source", "tracker"),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    options.add_input(parser)
    options.add_ct(parser, "the poses are in its LPS frame", required=True)
    add("--out", type=Path, required=True, metavar="DIR", help=f"gets {', '.join(FILES)}")
    options.add_calibration(parser)
    options.add_model(parser)
    options.add_framing(parser)
    options.add_screening(parser)
    add("--overwrite", action="store_true", help="replace earlier results in DIR")
    options.add_scale(parser)
    options.add_poses(parser)
    options.add_topics(parser)


def run(args: argparse.Namespace) -> None:
    source = open_input(args.input, options.reader_options(args))
    report_input(source)
    with locked(args.out):
        journal = Journal(args.out, "localize")
        earlier = _earlier_results(args, journal)
        ct = file_for(source, args.ct)
        estimator = options.load_estimator(args, args.model, ct)
        playback = Playback(estimator, source)
        print(estimator.describe(), file=sys.stderr)
        report_ct(estimator.ct_scaler)
        scales = ScaleTally(has_ct=True, has_poses=source.has_tracking)
        examination = _follow(source, playback, estimator, scales)
        misfit = misfit_warnings([found.ct_fits for found in examination.track])
        page = render_examination(
            examination,
            {
                "Input": short_names([source.path])[0],
                "CT": short_names([ct])[0],
                "Model": estimator.describe(),
            },
            misfit + _other_warnings(source, examination),
        )
        with journal.replacing(earlier) as place, ExitStack() as stack:
            poses, table, report = (stack.enter_context(atomic_path(place(n))) for n in FILES)
            write_poses(poses, trajectory_of(examination.times, examination.track))
            _write_table(table, examination)
            report.write_text(page, encoding="utf-8")
    report_problems(source)
    for warning in misfit:
        print(f"warning: {warning}", file=sys.stderr)
    tracked = sum(found.state == "tracking" for found in examination.track)
    lobes = ", ".join(each.lobe for each in examination.visits() if each.verdict == "visited")
    print(f"tracked {tracked} of {len(examination.track)} frames; lobes visited: {lobes or 'none'}")
    if source.has_tracking:
        bridged = sum(found.pose_source == "tracker" for found in examination.track)
        print(*map(printable, scales.summary()), sep="\n")
        print(f"the poses bridged {bridged} frames in which the video alone was lost")
    print(printable(f"The report: {args.out / FILES[-1]}"))
    if failed := playback.counts["failed"]:
        raise ModelError(f"{failed} frames have no depth, first {playback.first_failure}")


def _earlier_results(args: argparse.Namespace, journal: Journal) -> list[str]:
    """Refuse a folder where the run would replace what it may not."""
    if args.out.resolve() == args.input.resolve():
        raise InputError(
            f"{FILES[0]} in the input's folder would pass for its true poses; choose another --out"
        )
    earlier = journal.names() or []
    for name in FILES:
        if name not in earlier and os.path.lexists(args.out / name):
            raise not_ours(args.out / name, "localize")
    if earlier and not args.overwrite:
        raise InputError(
            f"{args.out} already holds results; add --overwrite or choose another --out"
        )
    return earlier


def _follow(
    source: FrameSource, playback: Playback, estimator: DepthEstimator, scales: ScaleTally
) -> Examination:
    assert estimator.ct_scaler is not None
    examination, times = Examination(estimator.ct_scaler.ct, source.count), source.times()
    found, seconds = None, -1 / DEFAULT_FRAME_RATE
    for item in tqdm(_every_frame(source), total=source.count or None, unit="frame"):
        if isinstance(item, LeftOut):
            result = FrameResult("dropped", rejection=item.reason)
            seconds += 1 / DEFAULT_FRAME_RATE
        else:
            result, seconds = playback(item), item.time
        if times is not None and item.number < len(times):
            seconds = float(times[item.number])
        scales.add(result.frame)
        found = localization_of(result, found)
        examination.add(item.name, seconds, found, result.frame)
    playback.finish()
    playback.require_fitting_calibration()
    return examination


def _every_frame(source: FrameSource) -> Iterator[InputFrame | LeftOut]:
    """Also yield the frames that the recording has lost, so that row i is frame i's."""

    def lost(start: int, end: int) -> Iterator[LeftOut]:
        return (LeftOut(number, frame_name(number), LOST) for number in range(start, end))

    expected = 0
    for item in source.with_unreadable():
        yield from lost(expected, item.number)
        yield item
        expected = item.number + 1
    yield from lost(expected, source.count)


def _other_warnings(source: FrameSource, examination: Examination) -> list[str]:
    unnamed = examination.ct.unnamed_because
    warnings = [f"{UNNAMED}: {unnamed}"] * bool(unnamed)
    return [printable(each) for each in warnings + source.problems()]


def _write_table(path: Path, examination: Examination) -> None:
    positions = trajectory_of(examination.times, examination.track).positions / MM
    rows = zip(examination.names, examination.times, examination.track, positions, strict=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        table = csv.writer(file)
        table.writerow(COLUMNS)
        for name, seconds, found, position in rows:
            scale = (found.scale or math.nan, found.scale_deviation or math.nan)
            numbers = (seconds, *position, position_deviation(found) / MM, *scale)
            cells = ["" if math.isnan(value) else f"{value:.4f}" for value in numbers]
            note = spreadsheet_text(found.note)
            place = spreadsheet_text(name), found.state, found.airway
            table.writerow([*place, *cells, note, found.pose_source, found.tracker])
