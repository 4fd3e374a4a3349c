"""Scores the tracking on examinations: with a poorer model, the wrong CT, and a tracker."""

import argparse
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import trimesh
from tracker_faults import FAULTS, reported

from mde_core import DepthEstimator, Tracking
from mde_core.anatomy.ct import CtAirway, load_ct
from mde_core.cli import options
from mde_core.evaluation.metrics import mean_scores, score_frame
from mde_core.evaluation.tracking import NEAR_MM, Track, TrackScorer, score_tracks
from mde_core.geometry.pose import pose_matrix
from mde_core.io.sources import sequence
from mde_core.io.sources.airways import read_airways
from mde_core.io.sources.factory import open_input
from mde_core.io.sources.source import ReaderOptions
from mde_core.io.trajectories.poses import read_poses
from mde_core.localization.localizer import Localizer
from mde_core.pipeline.ct_scaler import CtScaler
from mde_core.runtime.backend import Backend
from mde_core.runtime.choice import load_backend
from mde_core.utils.arrays import Array
from mde_core.view.frame import DepthFrame

# The deviations of added errors of log depth, by how many knots they have across the view.
ERRORS = {4: 0.11, 9: 0.06}
PERSISTENCE = 0.95  # Their correlation from frame to frame.
FLATTENING = 0.12
COLUMNS = {
    "tracked_share": ("Tracked", "{:.1%}"),
    "position_error_mm": ("Median error, mm", "{:.2f}"),
    "within_5mm_share": ("Clear and within 5 mm", "{:.1%}"),
    "bridged": ("On the tracker", "{:.1%}"),
    "over_5mm": ("Frames over 5 mm off", "{}"),
    "over_10mm_share": ("Over 10 mm off", "{:.2%}"),
    "within_covariance_share": ("In the 95% ellipsoid", "{:.0%}"),
    "recovery_s": ("Longest recovery, s", "{:.1f}"),
    "misfits": ("CTs said not to fit", "{}"),
    "ms": ("ms a frame", "{:.0f}"),
}


@dataclass(frozen=True)
class Case:
    stride: int = 2
    error: float = 0.0  # Multiplies the added errors.
    ct: str = "own"  # Or "next", "mirrored" or "none".
    tracker: str | None = None  # Its fault, or "" for a sound one.


CASES = {
    "30 Hz": Case(stride=1),
    "15 Hz": Case(),
    "15 Hz, some error added": Case(error=0.5),
    "15 Hz, twice that": Case(error=1.0),
    "15 Hz, the next patient's CT": Case(ct="next"),
    "15 Hz, a mirrored CT": Case(ct="mirrored"),
    "Tracker, 30 Hz": Case(stride=1, tracker=""),
    "Tracker, 15 Hz": Case(tracker=""),
    "Tracker, some error added": Case(error=0.5, tracker=""),
    "Tracker, the next patient's CT": Case(ct="next", tracker=""),
    **{f"Fault: {fault}": Case(tracker=fault) for fault in FAULTS},
}
DEPTH_CASES = {
    "Depth: the CT": Case(1),
    "Depth: poses": Case(1, ct="none", tracker=""),
    "Depth: both": Case(1, tracker=""),
    "Depth: both, lengths 15% too long": Case(1, tracker="lengths 15% too long"),
    "Depth: both, lengths 40% too short": Case(1, tracker="lengths 40% too short"),
}
INTO_THE_SMEAR = 4  # The frames after which a fault strikes.


def degraded(frames: list[DepthFrame], strength: float) -> Iterator[DepthFrame]:
    """Blur and flatten the depth, and add smooth errors that last, as on unfamiliar video."""
    rng = np.random.default_rng(0)
    knots = {count: rng.normal(size=(count, count)) for count in ERRORS}
    for frame in frames:
        size, error = len(frame.view_depth), 0.0
        for count, values in knots.items():
            values *= PERSISTENCE
            values += rng.normal(0, np.sqrt(1 - PERSISTENCE**2), values.shape)
            error += ERRORS[count] * cv2.resize(values, (size, size), interpolation=cv2.INTER_CUBIC)
        ranges = np.log(frame.view_depth * frame.view.range_per_depth)
        ranges = cv2.GaussianBlur(ranges, (0, 0), strength * size / 64)
        ranges += strength * (error - FLATTENING * (ranges - ranges.mean()))
        yield replace(frame, view_depth=np.exp(ranges) / frame.view.range_per_depth)


def mirrored(ct: CtAirway) -> CtAirway:
    wall = trimesh.Trimesh(ct.wall.vertices * (-1, 1, 1), ct.wall.faces, process=False)
    return replace(ct, wall=wall, tree=replace(ct.tree, points=ct.tree.points * (-1, 1, 1)))


class Remembering:
    """A backend that runs the network once for each picture."""

    def __init__(self, backend: Backend) -> None:
        self._backend, self._outputs = backend, {}

    def __getattr__(self, name: str) -> object:
        return getattr(self._backend, name)

    def __call__(self, image: Array, rays: Array) -> list[Array]:
        if (key := hash(image.tobytes())) not in self._outputs:
            self._outputs[key] = [np.array(each) for each in self._backend(image, rays)]
        return self._outputs[key]


class Run(NamedTuple):
    track: Track
    seconds: float  # Of the processor, for localization alone.


class Examination:
    """One examination's frames, and the model's depth for them."""

    def __init__(self, backend: Backend, folder: Path, next_folder: Path) -> None:
        self._source = open_input(folder, ReaderOptions(truth=True))
        self._items, self._backend = list(self._source), Remembering(backend)
        own = load_ct(folder / sequence.CT)
        self._cts = {
            "own": own,
            "next": load_ct(next_folder / sequence.CT),
            "mirrored": mirrored(own),
        }
        self._localizers: dict[str, Localizer] = {}
        estimator = DepthEstimator(self._backend, steady=False)
        self._frames = [estimator(item.rgb, item.calibration) for item in self._items]
        room = read_poses(folder / sequence.ROOM_POSES)
        self._room = np.array(list(map(pose_matrix, room.positions, room.quaternions)))
        smeared = [number for number, label in read_airways(folder).items() if label.is_smeared]
        self._hidden = min(smeared, default=len(room) // 2) + INTO_THE_SMEAR

    def track(self, case: Case) -> Run:
        if case.ct not in self._localizers:
            self._localizers[case.ct] = Localizer(self._cts[case.ct])
        localizer, spent = self._localizers[case.ct], 0.0
        localizer.reset()
        scorer = TrackScorer(self._source, self._cts["own"].tree)
        shown = list(degraded(self._frames, case.error)) if case.error else self._frames
        rows = list(zip(self._items, shown, self._poses(case), strict=True))
        for item, frame, tracking in rows[:: case.stride]:
            start = time.thread_time()
            found = localizer(frame, item.time, tracking)
            spent += time.thread_time() - start
            scorer.add(item, found)
        return Run(scorer.track, spent)

    def absrel(self, case: Case) -> float:
        """Score the estimator's depth on the frames that have labels."""
        estimator, scores = DepthEstimator(self._backend), []
        estimator.ct_scaler = CtScaler(self._cts[case.ct]) if case.ct in self._cts else None
        for item, tracking in list(zip(self._items, self._poses(case), strict=True))[
            :: case.stride
        ]:
            frame = estimator(item.rgb, item.calibration, tracking, item.time)
            if item.truth:
                scores.append(score_frame(frame.depth, item.truth.depth))
        return mean_scores(scores).absrel

    def _poses(self, case: Case) -> list[Tracking] | list[None]:
        if case.tracker is None:
            return [None] * len(self._items)
        return reported(self._room, case.tracker, self._hidden)


def row_of(case: Case, runs: list[Run]) -> list[str]:
    tracks = [run.track for run in runs]
    frames, scores = [frame for track in tracks for frame in track.frames], score_tracks(tracks)
    scores["over_5mm"] = sum(frame.error_mm > NEAR_MM for frame in frames)
    if case.ct != "own":  # The true poses are not in that CT.
        scores = {"tracked_share": scores["tracked_share"]}
    if case.tracker is not None:
        scores["bridged"] = np.mean([frame.found.pose_source == "tracker" for frame in frames])
    scores["misfits"] = sum(not track.frames[-1].found.ct_fits for track in tracks)
    scores["ms"] = 1e3 * sum(run.seconds for run in runs) / len(frames)
    return [text.format(scores[key]) if key in scores else "" for key, (_, text) in COLUMNS.items()]


def print_table(titles: list[str], rows: dict[str, list[str]]) -> None:
    if not rows:
        return
    print(f"| Case | {' | '.join(titles)} |\n{'|---' * (len(titles) + 1)}|")
    for name, cells in rows.items():
        print(f"| {name} | {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+", help="each also gets the next one's CT")
    parser.add_argument("--cases", default="", metavar="REGEX", help="only the names that match")
    options.add_model(parser)
    args = parser.parse_args()
    runs: dict[str, list[Run]] = {
        name: []
        for name, case in CASES.items()
        if re.search(args.cases, name) and (case.ct != "next" or len(args.folders) > 1)
    }
    depths: dict[str, list[str]] = {name: [] for name in DEPTH_CASES if re.search(args.cases, name)}
    backend = load_backend(args.model, args.backend)
    for pair in zip(args.folders, args.folders[1:] + args.folders[:1], strict=True):
        examination = Examination(backend, *pair)
        for name, results in runs.items():
            results.append(examination.track(CASES[name]))
        for name, cells in depths.items():
            cells.append(f"{examination.absrel(DEPTH_CASES[name]):.3f}")
    titles = [title for title, _ in COLUMNS.values()]
    print_table(titles, {name: row_of(CASES[name], results) for name, results in runs.items()})
    print()
    print_table([f"AbsRel, {folder.name}" for folder in args.folders], depths)


if __name__ == "__main__":
    main()
