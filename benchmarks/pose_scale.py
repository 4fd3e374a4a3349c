"""Scores the steady scale, and the scale from poses under the faults that poses have.

Each folder is a labelled sequence or an examination, with one row of poses for each frame.
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from mde_core import DepthEstimator, Tracking
from mde_core.cli import options
from mde_core.evaluation.metrics import has_distance, is_scored, score_frame
from mde_core.geometry.pose import StampedPose, pose_matrix
from mde_core.geometry.pose_buffer import HandEye, PoseBuffer
from mde_core.io.sources import sequence
from mde_core.io.sources.factory import open_input
from mde_core.io.sources.source import ReaderOptions
from mde_core.io.trajectories.poses import read_poses
from mde_core.odometry.scaler import MotionScaler
from mde_core.utils.arrays import Array, normalized
from mde_core.utils.units import MM
from mde_core.view.frame import DepthFrame

POSITION_NOISE, ANGLE_NOISE, BREATH_SECONDS = 0.2 * MM, np.radians(0.3), 3.5
WORLD = pose_matrix((1, -2, 0.5), (0.5, -0.1, 0.7, 0.5))
HEADINGS = "Scale", "AbsRel", "Worst run", "Answered", "Change", "Within 2 SD", "From poses", "ms"


@dataclass(frozen=True)
class Case:
    has_poses: bool = True
    steady: bool = True
    size: float = 1.0  # Scales the poses and the truth, as a smaller or larger patient would.
    noise: float = POSITION_NOISE
    delay: float = 0.0  # Unknown to the estimator.
    breathing: float = 0.0
    slowness: float = 1.0
    frames: tuple[int | None, int] = (None, 1)  # How many are taken, and their stride.
    first_scored: int = 0
    fault: Callable[[Array, float], Array | None] = lambda pose, seconds: pose


def in_millimetres(pose: Array, seconds: float) -> Array:
    return np.hstack([pose[:, :3], pose[:, 3:] * [[1e3], [1e3], [1e3], [1]]])


CASES = {
    "single frames": Case(has_poses=False, steady=False),
    "steady": Case(has_poses=False),
    "poses": Case(),
    "the first 10 frames, from the third on": Case(frames=(10, 1), first_scored=2),
    "patient 0.6 times the size": Case(size=0.6),
    "patient twice the size": Case(size=2),
    "0.7 mm of noise": Case(noise=0.7 * MM),
    "50 ms of unknown delay, 1 mm more of breathing": Case(delay=0.05, breathing=MM),
    "that breathing, at a sixth of the speed": Case(breathing=MM, slowness=6),
    "every 5th frame": Case(frames=(None, 5)),
    "every 15th frame": Case(frames=(None, 15)),
    "no poses for 1 s in every 4": Case(fault=lambda pose, at: None if at % 4 > 3 else pose),
    "millimetres sent as metres": Case(fault=in_millimetres),
    "world-to-camera poses": Case(fault=lambda pose, _: np.linalg.inv(pose)),
}


class Recording:
    """A folder's single-frame depth, which the network gives only once, and its truth."""

    def __init__(self, estimator: DepthEstimator, folder: Path) -> None:
        room = folder / sequence.ROOM_POSES
        self.poses = read_poses(room if room.is_file() else folder / sequence.POSES)
        self.frames: list[DepthFrame] = []
        self.truths: dict[int, Array] = {}
        estimator.reset()
        for index, item in enumerate(open_input(folder, ReaderOptions(truth=True))):
            frame = estimator(item.rgb, item.calibration)
            self.frames.append(replace(frame, rgb=frame.rgb[:0].copy()))
            if item.truth is not None:
                self.truths[index] = item.truth.depth

    def trackings(self, case: Case, seed: int) -> list[Tracking]:
        poses, rng = self.poses, np.random.default_rng(seed)
        times = (poses.times - poses.times[0]) * case.slowness
        breath = np.sin(2 * np.pi * (times / BREATH_SECONDS + rng.random()))[:, None]
        positions = case.size * poses.positions + rng.normal(0, case.noise, (len(poses), 3))
        positions += case.breathing * breath * normalized(rng.normal(size=3))
        jitter = Rotation.from_rotvec(rng.normal(0, ANGLE_NOISE, (len(poses), 3)))
        quaternions = (Rotation.from_quat(poses.quaternions) * jitter).as_quat()
        buffer, found = PoseBuffer(HandEye()), []
        for seconds, position, quaternion in zip(times, positions, quaternions, strict=True):
            buffer.insert(StampedPose(seconds + case.delay, tuple(position), tuple(quaternion)))
            pose = buffer.at(seconds).pose
            found.append(
                Tracking(seconds, None if pose is None else case.fault(WORLD @ pose, seconds))
            )
        return found

    def scores(self, case: Case, seed: int) -> list[float]:
        """Return the columns of one run, but for the worst."""
        scaler, trackings = MotionScaler(case.steady), self.trackings(case, seed)
        indices = range(len(self.frames))[slice(0, *case.frames)]
        found, start = {}, time.process_time()
        for index in indices:
            tracking = trackings[index]
            posed = tracking if case.has_poses else None
            found[index] = scaler(self.frames[index], posed, tracking.seconds)
        cost = (time.process_time() - start) / len(indices) * 1e3
        rows = np.full((len(self.frames), 4), np.nan)
        for index in self.truths.keys() & indices[case.first_scored :]:
            rows[index] = frame_scores(replace(found[index]), self.truths[index] * case.size)
        absrel, answered, _, covered = np.ma.masked_invalid(rows).mean(axis=0).filled(np.nan)
        changes = np.diff(rows[indices, 2])
        change = np.nanstd(changes) if len(self.truths) == len(self.frames) else np.nan
        from_poses = np.mean([each.scale.source == "pose" for each in found.values()])
        return [absrel, answered, change, covered, float(from_poses), cost]


def frame_scores(frame: DepthFrame, truth: Array) -> list[float]:
    """Return AbsRel, the share answered, the log scale error, and the share within 2 SD."""
    scores, both = score_frame(frame.depth, truth), has_distance(frame.depth) & is_scored(truth)
    if not both.any():
        return [np.nan, 0, np.nan, np.nan]
    depth, truth = frame.depth[both], truth[both]
    reach = np.nan if frame.uncertainty is None else 2 * frame.uncertainty[both]
    covered = np.mean(np.abs(depth - truth) < reach)
    return [scores.absrel, scores.answered, np.log(np.median(depth / truth)), covered]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--seeds", type=int, default=3, help="draws of the noise for each folder")
    parser.add_argument("--rows", type=int, help="only the table's first rows")
    options.add_model(parser)
    args = parser.parse_args()
    estimator = DepthEstimator.load(args.model, args.backend, steady=False)
    recordings = [Recording(estimator, folder) for folder in args.folders]
    print(f"| {' | '.join(HEADINGS)} |\n{'|---' * len(HEADINGS)}|")
    for name, case in list(CASES.items())[: args.rows]:
        seeds = range(args.seeds if case.has_poses else 1)
        runs = np.array([each.scores(case, seed) for each in recordings for seed in seeds])
        absrel, *shares, cost = runs.mean(axis=0)
        cells = [name, f"{absrel:.3f}", f"{runs[:, 0].max():.3f}"]
        cells += ["" if np.isnan(share) else f"{share:.1%}" for share in shares]
        print(f"| {' | '.join(cells)} | {cost:.1f} |", flush=True)


if __name__ == "__main__":
    main()
