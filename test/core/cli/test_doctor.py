import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from mde_core import MdeError
from mde_core.cli.doctor import backends, findings
from mde_core.io.dds.localhost import LOCALHOST_ONLY, PEER_VARIABLES, RANGE
from mde_core.utils.share import DDS_PROFILE, DDS_PROFILE_VARIABLES, LOOPBACK_PROFILE
from mde_ros.doctor import command as ros
from mde_ros.doctor import dds

FAST = "rmw_fastrtps_cpp"
IN_VENV = sys.prefix != sys.base_prefix


def by_subject(findings):
    return {finding.subject: finding for finding in findings}


def test_with_no_library_installed_it_still_runs_and_names_each_fix():
    bare = [sys.executable, "-S", "-E", "-m", "mde_ros", "doctor"]
    done = subprocess.run(bare, cwd=Path(__file__).parents[3], capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "FAULT libraries      no numpy" in done.stdout
    # From Python 3.14 on, -S no longer hides the virtual environment, which changes the advice.
    base = "requirements.txt" if sys.version_info >= (3, 14) and IN_VENV else "docs/install.md"
    assert all(fix in done.stdout for fix in (base, ".[sim]", ".[tensorrt]"))


@pytest.mark.parametrize(
    ("script", "cause"),
    [("raise OSError('no lib')", "no lib"), ("import os; os.abort()", "crashed")],
)
def test_a_broken_library_is_reported(script, cause):
    with pytest.raises(MdeError, match=cause):
        findings.run_python("-c", script)


@pytest.mark.parametrize(
    ("profile", "verdict"),
    [
        ("", "note"),
        ("gone.xml", "FAULT"),
        (DDS_PROFILE.parent / "slam.yaml", "note"),
        (DDS_PROFILE, "ok"),
    ],
)
def test_the_dds_profile(monkeypatch, profile, verdict):
    for name in DDS_PROFILE_VARIABLES:
        monkeypatch.setenv(name, str(profile))
    finding = by_subject(dds.examine(FAST, None))["DDS profile"]
    assert finding.verdict == verdict
    assert (str(DDS_PROFILE) in finding.fix) == (verdict != "ok")


def test_dockers_default_shared_memory_is_too_small(monkeypatch):
    monkeypatch.setattr(dds.shutil, "disk_usage", lambda _: SimpleNamespace(free=64 << 20))
    assert "--shm-size" in by_subject(dds.examine(FAST, None))["shared memory"].fix


def test_cyclone_needs_a_large_buffer(monkeypatch, tmp_path):
    monkeypatch.setattr(dds, "RECEIVE_BUFFER", tmp_path / "rmem_max")
    for size, verdict in ((212992, "note"), (2**26, "ok")):
        dds.RECEIVE_BUFFER.write_text(f"{size}\n")
        assert by_subject(dds.examine("rmw_cyclonedds_cpp", None))["DDS buffer"].verdict == verdict


@pytest.fixture
def reach(monkeypatch):
    def examine(middleware=FAST, distro="jazzy", **settings):
        for name in (RANGE, LOCALHOST_ONLY, *PEER_VARIABLES, *DDS_PROFILE_VARIABLES):
            monkeypatch.delenv(name, raising=False)
        for name, value in ({RANGE: "LOCALHOST", "ROS_DISTRO": distro} | settings).items():
            monkeypatch.setenv(name, str(value))
        found = dds.examine(middleware, distro)
        return {each.subject: each.state for each in found if "reach" in each.subject}

    return examine


@pytest.mark.parametrize(
    "settings",
    [
        {"middleware": "rmw_zenoh_cpp"},
        {"middleware": "rmw_zenoh_cpp", "distro": "humble", LOCALHOST_ONLY: 1},
        {"middleware": "rmw_cyclonedds_cpp"},
        {"ROS_STATIC_PEERS": "localhost;robot"},
        {"ROS_DISCOVERY_SERVER": "robot:11811"},
        {RANGE: "SUBNET"},
        {RANGE: "SYSTEM_DEFAULT", DDS_PROFILE_VARIABLES[0]: DDS_PROFILE},
    ],
)
def test_video_that_can_leave_is_never_said_to_stay(reach, settings):
    (state,) = reach(**settings).values()
    assert "other machines" in state


def test_localhost_holds_the_node_but_only_the_profile_holds_the_camera(reach):
    assert reach()["DDS reach"] == "the node and the player: this machine only"
    profile = dict.fromkeys(DDS_PROFILE_VARIABLES, LOOPBACK_PROFILE)
    assert "every interface" in reach(**profile)["camera's reach"]
    assert reach(**profile, **{RANGE: "SYSTEM_DEFAULT"}) == {"DDS reach": "this machine only"}


def test_humble_has_its_own_setting_to_stay_local(monkeypatch, reach):
    assert reach(distro="humble", **{LOCALHOST_ONLY: 1}) == {"DDS reach": "this machine only"}
    reach(**{RANGE: ""})
    monkeypatch.setenv("ROS_SECURITY_ENABLE", "true")  # Without Enforce, it secures nothing.
    assert by_subject(dds.examine(FAST, "humble"))["DDS reach"].fix == "export ROS_LOCALHOST_ONLY=1"


@pytest.mark.parametrize(
    ("absent", "cause"), [("rclpy", "finds no rclpy"), ("", "beside the PyPI")]
)
def test_a_sourced_ros_that_this_python_cannot_use(monkeypatch, absent, cause):
    monkeypatch.setenv("ROS_DISTRO", "jazzy")
    monkeypatch.setattr(ros, "missing", lambda name: [name] * (name == absent))
    (finding,) = ros.examine_ros()
    assert (finding.verdict, cause in finding.state) == ("FAULT", True)


@pytest.mark.parametrize(
    ("python", "verdict"), [(sys.executable, "ok"), ("/other/python3", "FAULT")]
)
def test_a_workspace_that_was_built_with_another_python(monkeypatch, tmp_path, python, verdict):
    (tmp_path / "lib/mde_ros").mkdir(parents=True)
    (tmp_path / "lib/mde_ros/depth_node").write_text(f"#!{python}\n")
    monkeypatch.setenv("AMENT_PREFIX_PATH", f"/nowhere:{tmp_path}")
    monkeypatch.setattr(ros.shutil, "which", lambda name: name)
    monkeypatch.delenv("ROS_DISTRO", raising=False)
    monkeypatch.setattr(ros, "missing", lambda name: [])
    monkeypatch.setattr(ros, "run_python", lambda *words: FAST)
    assert by_subject(ros.examine_ros())["ros2 launch"].verdict == verdict


def test_a_broken_driver_is_a_fault_and_the_cpu_is_still_tried(fake_gpu, monkeypatch):
    monkeypatch.setattr(backends, "missing", lambda name: [name] * (name == "torch"))
    fake_gpu.status = 803
    found = by_subject(backends.examine())
    assert (found["GPU"].verdict, found["OpenVINO"].verdict) == ("FAULT", "ok")
    assert "nvidia-smi" in found["GPU"].fix


@pytest.mark.slow
def test_with_a_gpu_the_default_backend_is_run(fake_gpu, monkeypatch):
    monkeypatch.setattr(backends, "missing", lambda name: [name] * (name == "torch"))
    finding = by_subject(backends.examine())["Default backend"]
    assert finding.verdict == "ok"
    assert "ran the bundled model" in str(finding)
