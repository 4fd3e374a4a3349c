"""These need a sourced ROS 2, with this package built and sourced too."""

import os
import shutil
import signal
import subprocess

import numpy as np
import pytest
from ros_rig import CAMERA, RGB

from mde_ros.messages import depth_pixels

LAUNCH = ["ros2", "launch", "mde_ros", "depth.launch.py"]


@pytest.fixture(autouse=True)
def _workspace():
    if not shutil.which("ros2") or subprocess.run(["ros2", "pkg", "prefix", "mde_ros"]).returncode:
        pytest.skip("needs the ros2 command, and a workspace with mde_ros")


def test_the_launch_file_gives_depth_and_points_and_ends_cleanly(rig, estimator):
    arguments = [f"namespace:={rig.get_namespace()}", "image_topic:=image", "invalid_as_zero:=true"]
    launch = subprocess.Popen(
        [*LAUNCH, *arguments], stdout=subprocess.PIPE, text=True, start_new_session=True
    )
    try:
        rig.listen("depth", "points")
        rig.start_camera(topic="image")
        depth, _ = rig.stream_until("depth", "points", info=rig.info_publisher())
    finally:
        os.killpg(launch.pid, signal.SIGINT)  # As Ctrl-C does.
        log = launch.communicate(timeout=30)[0]
    expected = np.nan_to_num(estimator(RGB, CAMERA).depth, posinf=0)
    np.testing.assert_allclose(depth_pixels(depth), expected, rtol=1e-5)
    assert "process has finished cleanly" in log


def test_a_missing_parameter_file_stops_the_launch():
    done = subprocess.run(
        [*LAUNCH, "params_file:=missing.yaml"], capture_output=True, text=True, timeout=60
    )
    assert done.returncode
    assert "missing.yaml: no such file" in done.stdout + done.stderr


def test_ros2_run_finds_mde_and_its_doctor_finds_the_workspace():
    done = subprocess.run(
        ["ros2", "run", "mde_ros", "mde", "doctor"], capture_output=True, text=True
    )
    assert "ok    ros2 launch" in done.stdout, done.stdout + done.stderr
