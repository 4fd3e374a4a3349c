"""Scores the tracking on examinations with fewer frames, a poorer model and the wrong CT."""

import argparse
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
import trimesh

from mde_core import DepthEstimator
from mde_core.anatomy.ct import CtAirway, load_ct
from mde_core.cli import options
from mde_core.evaluation.tracking import Track, TrackScorer, score_tracks
from mde_core.geometry.pose import Tracking
from mde_core.io.sources.factory import open_input
from mde_core.io.sources.source import InputFrame, ReaderOptions
from mde_core.localization.localizer import Localizer
from mde_core.localization.registration import moved
from mde_core.sim.trajectory import FRAME_RATE
from mde_core.utils.arrays import Array
from mde_core.utils.units import MM
from mde_core.view.frame import DepthFrame

# The deviations of added errors of log depth, by how many knots they have across the view.
ERRORS = {4: 0.11, 9: 0.06}
PERSISTENCE = 0.95  # Their correlation from frame to frame.
FLATTENING = 0.12
NOISE = np.repeat([0.2 * MM, np.radians(0.3)], 3)
DROPOUT_RATE, DROPOUT_FRAMES = 0.008, 6
WORLD = moved(np.eye(4)[None], np.array([[0.3, -0.2, 0.5, 1.0, -2.0, 0.5]]))[0]
BUMP = np.array([6 * MM, -6 * MM, 6 * MM, 0.03, 0.0, 0.0])
MIRROR = np.diag([-1.0, 1, 1, 1])
DELAYS = {"100 ms late": 3, "400 ms late": 12}  # In frames.
SCALES = {"lengths 15% too long": 1.15, "lengths 40% too short": 0.6, "mm as metres": 1e3}
HAND_EYES = {
    "hand-eye tilted 12 degrees": (0, 0, 0, 0.21, 0, 0),
    "hand-eye rolled 90 degrees": (0, 0, 0, 0, 0, np.pi / 2),
    "hand-eye 15 mm off": (0, 0, -15 * MM, 0, 0, 0),
}
FAULTS = (
    "bumped",
    "pushed",
    "stuck",
    "another parent frame",
    "mirrored",
    *DELAYS,
    *SCALES,
    *HAND_EYES,
)
COLUMNS = {
    "tracked_share": ("Tracked", "{:.1%}"),
    "position_error_mm": ("Median error, mm", "{:.2f}"),
    "within_5mm_share": ("Clear and within 5 mm", "{:.1%}"),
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
    ct: str = "own"


CASES = {
    "30 Hz": Case(stride=1),
    "15 Hz": Case(),
    "15 Hz, some error added": Case(error=0.5),
    "15 Hz, twice that": Case(error=1.0),
    "15 Hz, the next patient's CT": Case(ct="next"),
    "15 Hz, a mirrored CT": Case(ct="mirrored"),
}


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


def reported(room: Array, fault: str, hidden: int) -> list[Tracking]:
    """Return what a tracker reports of N x 4 x 4 poses at 30 Hz, with noise and dropouts.

    A fault that is an event strikes at frame `hidden`, when the video cannot see it.
    """
    rng, count = np.random.default_rng(0), len(room)
    poses, later = room.copy(), np.arange(count) >= hidden
    if fault in ("bumped", "pushed"):
        share = ((np.arange(count) - hidden + 1) / (1 if fault == "bumped" else 30)).clip(0, 1)
        poses = moved(poses, np.outer(share, BUMP))
    elif fault == "stuck":
        poses[later] = poses[hidden]
    elif fault == "mirrored":
        poses = MIRROR @ poses @ MIRROR
    elif fault in DELAYS:
        poses = poses[(np.arange(count) - DELAYS[fault]).clip(0)]
    elif fault in SCALES:
        poses[:, :3, 3] *= SCALES[fault]
    elif fault in HAND_EYES:
        poses = poses @ moved(np.eye(4)[None], np.array([HAND_EYES[fault]]))
    noise = rng.normal(size=(count, 6)) * NOISE
    if fault == "stuck":
        noise[later] = 0
    poses = WORLD @ moved(poses, noise)
    is_moved = later & (fault == "another parent frame")
    poses[is_moved] = WORLD @ poses[is_moved]
    is_out = np.convolve(rng.random(count) < DROPOUT_RATE, np.ones(DROPOUT_FRAMES))[:count] > 0
    return [
        Tracking(
            i / FRAME_RATE, None if is_out[i] else poses[i], "table" if is_moved[i] else "room"
        )
        for i in range(count)
    ]


def mirrored(ct: CtAirway) -> CtAirway:
    wall = trimesh.Trimesh(ct.wall.vertices * (-1, 1, 1), ct.wall.faces, process=False)
    return replace(ct, wall=wall, tree=replace(ct.tree, points=ct.tree.points * (-1, 1, 1)))


def tracks(
    estimator: DepthEstimator, folder: Path, next_folder: Path
) -> Iterator[tuple[Track, float]]:
    """Yield each case's track of one examination, and the processor seconds that it took."""
    source, own = open_input(folder, ReaderOptions()), load_ct(folder / "ct.nii.gz")
    cts = {"own": own, "next": load_ct(next_folder / "ct.nii.gz"), "mirrored": mirrored(own)}
    estimator.reset()
    items: list[InputFrame] = list(source)
    frames = [estimator(item.rgb, item.calibration) for item in items]
    for case in CASES.values():
        localizer, scorer, spent = Localizer(cts[case.ct]), TrackScorer(source, own.tree), 0.0
        shown = list(degraded(frames, case.error)) if case.error else frames
        for item, frame in list(zip(items, shown, strict=True))[:: case.stride]:
            start = time.thread_time()
            found = localizer(frame, item.time)
            spent += time.thread_time() - start
            scorer.add(item, found)
        yield scorer.track, spent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+", help="of two or more patients")
    options.add_model(parser)
    args = parser.parse_args()
    if len(args.folders) < 2:
        parser.error("give two or more examinations, since each is also run with the next one's CT")
    estimator = DepthEstimator.load(args.model, args.backend)
    pairs = zip(args.folders, args.folders[1:] + args.folders[:1], strict=True)
    runs = [list(tracks(estimator, *pair)) for pair in pairs]
    titles, formats = zip(*COLUMNS.values(), strict=True)
    print(f"| Case | {' | '.join(titles)} |\n{'|---' * (len(titles) + 1)}|")
    for (name, case), results in zip(CASES.items(), zip(*runs, strict=True), strict=True):
        found, spent = zip(*results, strict=True)
        scores = score_tracks(list(found))
        if case.ct != "own":  # The true poses are not in that CT.
            scores = {"tracked_share": scores["tracked_share"]}
        scores["misfits"] = sum(not track.frames[-1].found.ct_fits for track in found)
        scores["ms"] = 1e3 * sum(spent) / sum(len(track.frames) for track in found)
        cells = zip(COLUMNS, formats, strict=True)
        row = (text.format(scores[key]) if key in scores else "" for key, text in cells)
        print(f"| {name} | {' | '.join(row)} |")


if __name__ == "__main__":
    main()
