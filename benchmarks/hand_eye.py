"""Scores `mde hand-eye` on examinations, from a tracker's log that is made of their true poses."""

import argparse
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import astuple
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from mde_core import DepthEstimator, MdeError
from mde_core.calibration.hand_eye.motions import CameraTrack
from mde_core.calibration.hand_eye.recording import Recording, read_recording
from mde_core.calibration.hand_eye.result import HandEyeCalibration
from mde_core.calibration.hand_eye.solve import solve
from mde_core.cli import options
from mde_core.evaluation.metrics import mean_scores, score_frame
from mde_core.geometry.pose_buffer import HandEye
from mde_core.io.sources.factory import open_input
from mde_core.io.sources.sequence import ROOM_POSES
from mde_core.io.sources.source import ReaderOptions
from mde_core.io.trajectories.poses import read_poses
from mde_core.pipeline.playback import Playback
from mde_core.utils.arrays import Array, length
from mde_core.utils.units import MM

LEVER, LONGEST_DELAY, POSITION_NOISE, ANGLE_NOISE = 10 * MM, 0.5, 0.2 * MM, np.radians(0.3)
LOST_ROWS, DROPOUTS, DROPOUT_ROWS = 0.03, 3, (6, 24)
HEADER = (
    "| Examination | Delay, ms | Its error, ms | Rotation error, degrees | Lever arm error, mm "
    "| AbsRel after | With the true values | CPU s |"
)
PIECES = (6, 12, 24)  # Seconds.
COVERAGE_HEADER = "| Pieces of | Solved | Errors within 1 standard error | 2 | 3 |"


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


def errors_of(result: HandEyeCalibration, true: HandEye) -> tuple[Array, Array]:
    """Return the errors of position, rotation and delay, and each over its standard error."""
    error = np.linalg.solve(true.matrix, result.hand_eye.matrix)
    turn = Rotation.from_matrix(error[:3, :3]).as_rotvec()
    errors = np.array([*error[:3, 3], *turn, result.hand_eye.delay - true.delay])
    stated = [*result.position_errors, *result.rotation_errors, result.delay_error]
    return errors, np.abs(errors) / stated


def pieces(recording: Recording, seconds: float) -> Iterator[Recording]:
    camera, log = recording.camera, recording.log
    for start in np.arange(log.times[0], log.times[-1] - 0.9 * seconds, seconds):
        frames, rows = ((start <= at) & (at < start + seconds) for at in (camera.times, log.times))
        yield Recording(CameraTrack(*(each[frames] for each in astuple(camera))), log.select(rows))


def print_coverage(runs: list[tuple[Recording, HandEye]]) -> None:
    print(f"\n{COVERAGE_HEADER}\n|---|---|---|---|---|")
    for seconds in PIECES:
        cases = [(piece, true) for whole, true in runs for piece in pieces(whole, seconds)]
        ratios = []
        for piece, true in cases:
            with suppress(MdeError):
                ratios.append(errors_of(solve(piece), true)[1])
        shares = " | ".join(f"{np.mean(np.less(ratios, bound)):.0%}" for bound in (1, 2, 3))
        print(f"| {seconds} s | {len(ratios)} of {len(cases)} | {shares} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+", help=f"examinations, with {ROOM_POSES}")
    parser.add_argument("--seed", type=int, default=0, help="another gives other logs")
    options.add_model(parser)
    args = parser.parse_args()
    estimator = DepthEstimator.load(args.model, args.backend)
    rng, runs = np.random.default_rng(args.seed), []
    print(HEADER, "|---" * (HEADER.count("|") - 1) + "|", sep="\n")
    for folder in args.folders:
        with tempfile.TemporaryDirectory() as scratch:
            true = write_log(folder, log := Path(scratch, "log.txt"), rng)
            started, source = time.process_time(), open_input(folder, ReaderOptions(poses=str(log)))
            try:
                recording = read_recording(source, DepthEstimator(estimator.backend, steady=False))
                result = solve(recording)
            except MdeError as error:
                print(f"| {folder.name} | refused: {error} |")
                continue
            seconds, errors = time.process_time() - started, errors_of(result, true)[0]
            after, best = (absrel(estimator, folder, log, each) for each in (result.hand_eye, true))
        runs.append((recording, true))
        print(
            f"| {folder.name} | {true.delay * 1e3:.0f} | {errors[6] * 1e3:+.1f} "
            f"| {np.degrees(length(errors[3:6])):.2f} | {length(errors[:3]) / MM:.1f} "
            f"| {after:.3f} | {best:.3f} | {seconds:.0f} |",
            flush=True,
        )
    print_coverage(runs)


if __name__ == "__main__":
    main()
