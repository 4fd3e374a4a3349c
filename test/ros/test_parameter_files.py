"""No setting in a parameter file or an argument is lost."""

import pytest

from mde_core import MdeError
from mde_ros.node import DepthNode
from mde_ros.overrides import read_overrides
from mde_ros.parameter_files import SHARED_FILES

DEFAULTS = {"model": "", "mask_file": "", "camera_file": "", "fov_deg": 0.0, "screening": True}
FULL = "/endoscope/depth_node"


def section(key, values):
    return f"{key}:\n  ros__parameters: {{{values}}}\n"


@pytest.fixture
def arguments(tmp_path):
    def make(*parts):
        """A part is a file's text, or `name:=value`."""
        words = ["--ros-args"]
        for index, part in enumerate(parts):
            (path := tmp_path / f"{index}.yaml").write_bytes(part.encode())
            words += ["-p", part] if ":=" in part else ["--params-file", str(path)]
        return words

    return make


@pytest.fixture
def read(arguments):
    return lambda *parts: read_overrides(arguments(*parts), FULL, DEFAULTS)


@pytest.mark.parametrize("later", [section("/**", "frame_id: later"), "frame_id:=later"])
def test_the_node_takes_a_bare_key_and_later_arguments_win(executor, arguments, later):
    text = section("/**", "frame_id: any, rect_max_side: 64, use_sim_time: false")
    text += section(FULL, "frame_id: full") + section("depth_node", "fov_deg: 90, use_sim_time: on")
    executor.add_node(node := DepthNode(cli_args=arguments(text, later)))
    names = ["frame_id", "fov_deg", "rect_max_side", "use_sim_time"]
    assert [each.value for each in node.get_parameters(names)] == ["later", 90, 64, True]
    assert node.get_clock().ros_time_is_active


def test_within_a_file_the_closest_name_wins(read):
    keys = [FULL, "depth_node", "/**/depth_node", "/**"]
    for first in range(len(keys)):
        text = "".join(section(key, f"model: '{key}'") for key in keys[first:])
        assert read(text) == {"model": keys[first]}


@pytest.mark.parametrize(
    "text",
    [
        section("endoscope/depth_node", "mask_file: 010"),
        section("/endoscope/*", "mask_file: 010, other_nodes: 1, mode: fast"),
        "endoscope:\n  depth_node:\n    ros__parameters: {mask_file: '010'}",
        "\ufeff" + section("depth_node", "mask_file: 010, qos_overrides: {}").replace("\n", "\r\n"),
        "depth_node:mask_file:=010",
    ],
)
def test_each_way_to_name_the_node(read, text):
    assert read(text) == {"mask_file": "010"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (section("/other/depth_node", "model: a"), "no section for /endoscope/depth_node"),
        (section("/**", "use_sim_time: true") + section("depth", "mask_file: a"), "no section"),
        ("depth_node:\n  ros_parameters: {mask_file: a}", "two underscores"),
        ("mask_file: a", "out of place"),
        (section("/**", "maskfile: a"), "did you mean mask_file"),
        (section("/**", "modle: a"), "did you mean model"),
        (section("depth_node", "mask: a"), "no parameter mask"),
        ("Mask-File:=a", "did you mean mask_file"),
        ("depth:mask_file:=a", "this node is"),
    ],
)
def test_a_setting_that_would_be_lost_is_refused(read, text, cause):
    with pytest.raises(MdeError, match=cause):
        read(text)


def test_a_later_calibration_replaces_an_earlier_one(read):
    found = read(section("depth_node", "camera_file: a.yaml"), "fov_deg:=90")
    assert found == {"camera_file": "", "fov_deg": 90}


def test_a_file_for_the_whole_robot_needs_no_section(read, monkeypatch, tmp_path):
    monkeypatch.setenv(SHARED_FILES, str(tmp_path / "0.yaml"))
    assert read(section("planner", "model: a"), "screening:=false") == {"screening": False}
