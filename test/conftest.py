import os

import numpy as np
import pytest

from mde_core import DepthEstimator
from mde_core.cli.main import main

# Before any test starts ROS: no packet leaves the machine.
os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
if os.environ.get("ROS_DISTRO") == "humble":
    os.environ["ROS_LOCALHOST_ONLY"] = "1"


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def _bundled():
    return DepthEstimator.load()


@pytest.fixture
def estimator(_bundled):
    _bundled.reset()
    return _bundled


@pytest.fixture(scope="session")
def sequence_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sequence")
    assert (
        main(["render", "--out", str(folder), "--frames", "6", "--size", "192", "--seed", "5"]) == 0
    )
    return folder


@pytest.fixture
def mde(capsys):
    """Runs `mde`, and returns its error line, or None if it succeeded."""

    def run(*words):
        capsys.readouterr()
        status = main([str(word) for word in words])
        return capsys.readouterr().err.splitlines()[-1] if status else None

    return run
