"""Hand-eye calibration for Python programs."""

from pathlib import Path

from mde_core.calibration.hand_eye.recording import read_recording
from mde_core.calibration.hand_eye.result import HandEyeCalibration
from mde_core.calibration.hand_eye.solve import solve
from mde_core.io.sources.factory import open_input
from mde_core.io.sources.source import ReaderOptions
from mde_core.io.trajectories.options import LENGTH_UNITS, PoseLogOptions
from mde_core.pipeline.estimator import DepthEstimator
from mde_core.utils.errors import InputError


def calibrate_hand_eye(
    recording: str | Path,
    poses: str | Path,
    camera: str | Path | None = None,
    *,
    pose_unit: str | None = None,
    estimator: DepthEstimator | None = None,
    start: float = 0.0,
    square: float | None = None,
) -> HandEyeCalibration:
    """Find the hand-eye transform and the video delay, or raise an `MdeError` that says why not.

    `recording` is a video, a sequence folder or a bag, and `poses` a log or the bag's topic.
    `camera` is a ROS calibration file, if the recording has none. `estimator` replaces the bundled
    model, and is reset. `start` skips so many seconds, and `square` is a board's side in metres.
    """
    if pose_unit not in (None, *LENGTH_UNITS):
        raise InputError(f"the poses' unit must be one of {', '.join(LENGTH_UNITS)}")
    options = ReaderOptions(
        Path(camera) if camera else None, poses=str(poses), pose_log=PoseLogOptions(pose_unit)
    )
    source = open_input(Path(recording), options)
    estimator = estimator or DepthEstimator.load(steady=False)
    return solve(read_recording(source, estimator, start), square)
