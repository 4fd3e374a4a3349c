import re
import signal
import subprocess
import sys

import numpy as np
import pytest
from factories import bordered_frame
from ros_rig import image_message
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header

from mde_core.evaluation.run import score_sources
from mde_core.io.sources.factory import open_sequences
from mde_core.utils.files.images import read_rgb
from mde_ros.demo import _save_picture
from mde_ros.messages import depth_pixels


def run(*words):
    command = [sys.executable, "-m", *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_large_frames_cross_processes_and_a_signal_ends_the_node(rig, spawn, number):
    node = spawn("mde_ros.depth_node", ros_args=["-p", "fov_deg:=100"])
    rig.listen("depth")
    rig.start_camera()
    frame = image_message(Header(), bordered_frame("circle", 1920, 1080)[0])
    rig.stream_until("depth", message=frame)
    for _ in range(10):
        header = rig.send(frame)
        depth = rig.until(lambda header=header: rig.reply("depth", header))
        assert depth_pixels(depth).shape == (1080, 1920)
    rig.send(frame)
    node.send_signal(number)
    assert node.wait(20) == 0
    log = node.stderr.read()
    assert "learnt from simulation only" in log
    assert "Traceback" not in log


@pytest.mark.slow
def test_a_node_that_cannot_start_exits_with_one_line(spawn):
    node = spawn("mde_ros.depth_node", ros_args=["-p", "camera_file:=missing.yaml"])
    assert node.wait(30) == 1
    assert (
        node.stderr.read().splitlines()[-1].startswith("depth_node: could not start: missing.yaml")
    )


@pytest.mark.slow
@pytest.mark.parametrize("flags", [[], ["--compressed", "--best-effort"]])
def test_the_player_feeds_the_node(rig, spawn, start_node, sequence_folder, mde, tmp_path, flags):
    assert (
        mde("predict", sequence_folder / "images/000002.jpg", "--out", tmp_path, "--fov", 90)
        is None
    )
    start_node()
    rig.listen("depth")
    spawn("mde_ros.player", sequence_folder / "images/000002.jpg", "--fov", 90, "--loop", *flags)
    live = depth_pixels(rig.until(lambda: rig.heard["depth"])[0])
    difference = np.nanmean(np.abs(live / np.load(tmp_path / "depth/000002.npy") - 1))
    assert difference <= (0.03 if flags else 0)


@pytest.mark.slow
def test_the_demo_reports_error_and_leaves_a_picture(sequence_folder, tmp_path, estimator):
    demo = run("mde_ros.demo", sequence_folder, "--seconds", 2, "--out", tmp_path / "demo.png")
    assert demo.returncode == 0, demo.stderr
    offline = score_sources(estimator, open_sequences(sequence_folder, truth=True)).overall.mae_mm
    assert float(re.search(r"MAE ([\d.]+) mm", demo.stdout)[1]) == pytest.approx(offline, rel=0.2)
    panels = np.split(read_rgb(tmp_path / "demo.png"), 3, axis=1)
    assert all(panel.std() > 15 for panel in panels)


@pytest.mark.slow
def test_the_benchmark_measures_python_and_the_node():
    benchmark = run("mde_ros", "benchmark", "--size", "320x240", "--seconds", 1, "--best-effort")
    assert benchmark.returncode == 0, benchmark.stderr
    assert re.search(r"(?s)\d+ frames/s.*in the node +\d.*memory \d+ MB", benchmark.stdout)


def test_a_parameter_outside_ros_args_is_refused():
    node = run("mde_ros.depth_node", "model:=mine.onnx")
    assert node.returncode == 2
    assert "model:=mine.onnx must follow --ros-args -p" in node.stderr


def test_the_demos_picture_is_black_where_there_is_no_depth(tmp_path):
    depth = np.full((64, 64), 0.02, np.float32)
    depth[:, :32] = np.nan
    white = image_message(Header(), np.full((64, 64, 3), 255, np.uint8))
    shown = {"image_raw": white, "depth/preview": white, "depth": image_message(Header(), depth)}
    _save_picture(shown | {"points": PointCloud2()}, tmp_path / "demo.png")
    assert read_rgb(tmp_path / "demo.png")[10, [10, 50], 0].tolist() == [0, 255]
