"""These need a sourced ROS 2, with this package built and sourced too."""

import os
import shutil
import signal
import subprocess
from contextlib import contextmanager

import numpy as np
import pytest
from ros_rig import CAMERA, RGB, values_of

from mde_ros.messages import depth_pixels

LAUNCH = ["ros2", "launch", "mde_ros", "depth.launch.py"]


@pytest.fixture(autouse=True)
def _workspace():
    if not shutil.which("ros2") or subprocess.run(["ros2", "pkg", "prefix", "mde_ros"]).returncode:
        pytest.skip("needs the ros2 command, and a workspace with mde_ros")


@contextmanager
def launched(*command):
    """Yields a list, which gets the log once the launch has ended."""
    launch = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True)
    log = []
    try:
        yield log
    finally:
        os.killpg(launch.pid, signal.SIGINT)  # As Ctrl-C does.
        log.append(launch.communicate(timeout=30)[0])


def test_the_launch_file_gives_depth_and_points_and_ends_cleanly(rig, estimator):
    arguments = [f"namespace:={rig.get_namespace()}", "image_topic:=image", "invalid_as_zero:=true"]
    with launched(*LAUNCH, *arguments) as log:
        rig.listen("depth", "points")
        rig.start_camera(topic="image")
        depth, _ = rig.stream_until("depth", "points", info=rig.info_publisher())
    expected = np.nan_to_num(estimator(RGB, CAMERA).depth, posinf=0)
    np.testing.assert_allclose(depth_pixels(depth), expected, rtol=1e-5)
    assert "process has finished cleanly" in log[0]


@pytest.mark.parametrize(
    ("argument", "cause"),
    [
        ("params_file:=missing.yaml", "missing.yaml: no such file"),
        ("params_file:=other.yaml", "no section for /endoscope/depth_node"),
        ("maskfile:=mask.png", "did you mean mask_file"),
    ],
)
def test_a_setting_that_would_be_lost_stops_the_launch(tmp_path, argument, cause):
    (tmp_path / "other.yaml").write_text("depth: {ros__parameters: {mask_file: mask.png}}")
    done = subprocess.run(
        [*LAUNCH, argument], cwd=tmp_path, capture_output=True, text=True, timeout=60
    )
    assert done.returncode
    assert cause in done.stdout + done.stderr


def test_ros2_run_finds_mde_and_its_doctor_finds_the_workspace():
    done = subprocess.run(
        ["ros2", "run", "mde_ros", "mde", "doctor"], capture_output=True, text=True
    )
    assert "ok    ros2 launch" in done.stdout, done.stdout + done.stderr


INCLUDING = """<launch>
  <arg name="model" default="robot.urdf"/>
  <arg name="params_file" default="navigation.yaml"/>
  <set_parameters_from_file filename="{folder}/robot.yaml"/>
  <include file="$(find-pkg-share mde_ros)/launch/depth.launch.py">
    <arg name="namespace" value="{namespace}"/>
    <arg name="fov_deg" value="100"/>
  </include>
  <arg name="backend" default="wheels"/>
  <log message="backend is $(var backend)"/>
</launch>"""


def test_an_including_file_keeps_its_own_arguments(rig, tmp_path):
    (tmp_path / "robot.yaml").write_text("planner: {ros__parameters: {speed: 1}}")
    text = INCLUDING.format(folder=tmp_path, namespace=rig.get_namespace())
    (tmp_path / "robot.launch.xml").write_text(text)
    with launched("ros2", "launch", tmp_path / "robot.launch.xml") as log:
        assert "fov_deg 100" in values_of(rig.diagnosis("no images"))["calibration"]
    assert "backend is wheels" in log[0]
