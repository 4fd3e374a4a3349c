"""Scores `mde hand-eye` on examinations, from a tracker's log that is made of their true poses."""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from mde_core import DepthEstimator, MdeError, calibrate_hand_eye
from mde_core.cli import options
from mde_core.evaluation.metrics import mean_scores, score_frame
from mde_core.geometry.pose_buffer import HandEye
from mde_core.io.sources.factory import open_input
from mde_core.io.sources.sequence import ROOM_POSES
from mde_core.io.sources.source import ReaderOptions
from mde_core.io.trajectories.poses import read_poses
from mde_core.pipeline.playback import Playback
from mde_core.utils.units import MM

LEVER, LONGEST_DELAY, POSITION_NOISE, ANGLE_NOISE = 10 * MM, 0.5, 0.2 * MM, np.radians(0.3)
LOST_ROWS, DROPOUTS, DROPOUT_ROWS = 0.03, 3, (6, 24)
HEADER = (
    "| Examination | Delay, ms | Its error, ms | Rotation error, degrees | Lever arm error, mm "
    "| Largest error, in standard errors | AbsRel after | With the true values | CPU s |"
)


def write_log(folder: Path, path: Path, rng: np.random.Generator) -> HandEye:
    """Write what a sensor behind the lens would log in millimetres, and return its true values."""
    count = len(poses := read_poses(folder / ROOM_POSES))
    mount, world = (Rotation.from_quat(rng.normal(size=4)) for _ in range(2))
    lever, delay = mount.apply((0, 0, LEVER)), rng.uniform(0, LONGEST_DELAY)
    rotations = world * Rotation.from_quat(poses.quaternions) * mount.inv()
    positions = world.apply(poses.positions) - rotations.apply(lever) + rng.normal(0, 0.2, 3)
    positions += rng.normal(0, POSITION_NOISE, (count, 3))
    rotations *= Rotation.from_rotvec(rng.normal(0, ANGLE_NOISE, (count, 3)))
    times = poses.times - poses.times[0] - delay
    rows = np.column_stack([times, positions / MM, rotations.as_quat()])
    rows[rng.random(count) < LOST_ROWS, 1:] = np.nan
    for start in rng.integers(count, size=DROPOUTS):
        rows[start : start + rng.integers(*DROPOUT_ROWS), 1:] = np.nan
    np.savetxt(path, rows, fmt="%.6f")
    return HandEye(tuple(lever), tuple(mount.as_quat()), delay)


def absrel(estimator: DepthEstimator, folder: Path, log: Path, hand_eye: HandEye) -> float:
    source = open_input(folder, ReaderOptions(truth=True, poses=str(log), hand_eye=hand_eye))
    playback, scores = Playback(estimator, source), []
    for item in source:
        if (frame := playback(item).frame) and not frame.refusal and item.truth:
            scores.append(score_frame(frame.depth, item.truth.depth))
    return mean_scores(scores).absrel


def score(estimator: DepthEstimator, folder: Path, log: Path, true: HandEye) -> list[str]:
    started = time.process_time()
    result = calibrate_hand_eye(folder, log, estimator=estimator)
    seconds, found = time.process_time() - started, result.hand_eye
    error = np.linalg.solve(true.matrix, found.matrix)
    turn, shift = Rotation.from_matrix(error[:3, :3]).as_rotvec(), error[:3, 3]
    errors = np.abs([*shift, *turn, found.delay - true.delay])
    stated = [*result.position_errors, *result.rotation_errors, result.delay_error]
    return [
        f"{true.delay * 1e3:.0f}",
        f"{(found.delay - true.delay) * 1e3:+.1f}",
        f"{np.degrees(np.linalg.norm(turn)):.2f}",
        f"{np.linalg.norm(shift) / MM:.1f}",
        f"{(errors / stated).max():.1f}",
        *(f"{absrel(estimator, folder, log, each):.3f}" for each in (found, true)),
        f"{seconds:.0f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+", help=f"examinations, with {ROOM_POSES}")
    parser.add_argument("--seed", type=int, default=0, help="another gives other logs")
    options.add_model(parser)
    args = parser.parse_args()
    estimator = DepthEstimator.load(args.model, args.backend)
    rng = np.random.default_rng(args.seed)
    print(HEADER, "|---" * (HEADER.count("|") - 1) + "|", sep="\n")
    for folder in args.folders:
        with tempfile.TemporaryDirectory() as scratch:
            log = Path(scratch, "log.txt")
            try:
                cells = score(estimator, folder, log, write_log(folder, log, rng))
            except MdeError as error:
                cells = [f"refused: {error}"]
        print("|", " | ".join([folder.name, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
