import numpy as np
import pytest

from mde_core import DepthEstimator
from mde_core.io.sources.factory import open_input
from mde_core.io.sources.source import ReaderOptions
from mde_core.io.trajectories.poses import read_poses


@pytest.fixture(scope="session")
def flight(flight_folder):
    """Each frame with the model's own depth, its truth, and its pose."""
    estimator, poses = DepthEstimator.load(), read_poses(flight_folder / "poses.txt")
    items = open_input(flight_folder, ReaderOptions(truth=True))
    frames, truths = zip(
        *((estimator(each.rgb, each.calibration), each.truth.depth) for each in items), strict=True
    )
    return frames, truths, np.array([pose.matrix for pose in poses])
