"""Scores scale from motion on labelled sequences with poses, under the faults that poses have."""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from mde_core import DepthEstimator, Tracking
from mde_core.cli import options
from mde_core.evaluation.metrics import mean_scores, score_frame
from mde_core.geometry.pose import StampedPose
from mde_core.geometry.pose_buffer import HandEye, PoseBuffer
from mde_core.io.sources.factory import open_input
from mde_core.io.sources.source import ReaderOptions
from mde_core.io.trajectories.poses import read_poses
from mde_core.utils.arrays import Array, normalized
from mde_core.utils.units import MM

POSITION_NOISE, ANGLE_NOISE, BREATH_SECONDS, SETTLING = 0.2 * MM, np.radians(0.3), 4.0, 1.0


@dataclass(frozen=True)
class Case:
    size: float = 1.0  # Scales the poses and the truth, as a smaller or larger patient would.
    delay: float = 0.0  # Unknown to the estimator.
    breathing: float = 0.0
    stride: int = 1
    slowness: float = 1.0
    fault: Callable[[Array | None, float], Array | None] = lambda pose, seconds: pose


def in_millimetres(pose: Array | None, seconds: float) -> Array | None:
    return (
        pose if pose is None else np.hstack([pose[:, :3], pose[:, 3:] * [[1e3], [1e3], [1e3], [1]]])
    )


CASES = {
    "noise": Case(),
    "patient 0.6 times the size": Case(size=0.6),
    "patient twice the size": Case(size=2),
    "50 ms of unknown delay, 1 mm of breathing": Case(delay=0.05, breathing=MM),
    "the same breathing, at a sixth of the speed": Case(breathing=MM, slowness=6),
    "the same breathing, at a thirtieth": Case(breathing=MM, slowness=31),
    "every 10th frame": Case(stride=10),
    "every 25th frame": Case(stride=25),
    "no poses from 2 to 3.3 s": Case(fault=lambda pose, at: None if 2 < at < 3.3 else pose),
    "millimetres sent as metres": Case(fault=in_millimetres),
    "world-to-camera poses": Case(
        fault=lambda pose, _: pose if pose is None else np.linalg.inv(pose)
    ),
}


def errors(estimator: DepthEstimator, folder: Path, case: Case, seed: int) -> tuple[float, float]:
    """AbsRel after the first second, without the poses and with them."""
    poses, rng = read_poses(folder / "poses.txt"), np.random.default_rng(seed)
    times = (poses.times - poses.times[0]) * case.slowness
    breath = np.sin(2 * np.pi * (times / BREATH_SECONDS + rng.random()))[:, None]
    positions = case.size * poses.positions + rng.normal(0, POSITION_NOISE, (len(poses), 3))
    positions += case.breathing * breath * normalized(rng.normal(size=3))
    jitter = Rotation.from_rotvec(rng.normal(0, ANGLE_NOISE, (len(poses), 3)))
    quaternions = (Rotation.from_quat(poses.quaternions) * jitter).as_quat()
    buffer, scores = PoseBuffer(HandEye()), []
    estimator.reset()
    for index, item in enumerate(open_input(folder, ReaderOptions(truth=True))):
        buffer.insert(
            StampedPose(
                times[index] + case.delay, tuple(positions[index]), tuple(quaternions[index])
            )
        )
        if index % case.stride:
            continue
        pose = case.fault(buffer.at(times[index]).pose, times[index])
        frame = estimator(item.rgb, item.calibration, Tracking(times[index], pose))
        if times[index] >= SETTLING * case.slowness:
            depths = frame.depth / frame.scale.factor, frame.depth
            scores.append([score_frame(each, item.truth.depth * case.size) for each in depths])
    without, with_poses = (mean_scores(column).absrel for column in zip(*scores, strict=True))
    return without, with_poses


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--seeds", type=int, default=3, help="draws of the noise for each folder")
    options.add_model(parser)
    args = parser.parse_args()
    estimator = DepthEstimator.load(args.model, args.backend)
    print("| Poses | AbsRel without | With | Worst run: with less without |\n|---|---|---|---|")
    for name, case in CASES.items():
        runs = np.array(
            [
                errors(estimator, folder, case, seed)
                for folder in args.folders
                for seed in range(args.seeds)
            ]
        )
        without, with_poses = runs.mean(axis=0)
        print(
            f"| {name} | {without:.3f} | {with_poses:.3f} | {np.diff(runs).max():+.3f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
