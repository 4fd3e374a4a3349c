import argparse
import re
import shlex
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

import mde_core
from mde_core.cli.main import build_parser
from mde_ros.__main__ import COMMANDS, main

ROOT = Path(__file__).parents[3]
HEAVY = {"torch", "openvino", "onnx", "scipy", "trimesh", "SimpleITK", "rosbags", "rclpy"}


def actions_of(parser):
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            yield from (each for inner in action.choices.values() for each in actions_of(inner))
        else:
            yield action


@pytest.mark.parametrize("name", COMMANDS)
def test_every_option_has_help_and_the_example_parses(name):
    parser = build_parser({name: COMMANDS[name]})
    assert [action.dest for action in actions_of(parser) if not action.help] == []
    example = import_module(COMMANDS[name]).EXAMPLE
    assert parser.parse_args(shlex.split(example, comments=True)[1:]).run


def test_help_loads_no_heavy_library():
    script = "from mde_ros.__main__ import *; core.build_parser(COMMANDS); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not HEAVY & set(loaded)


def test_without_ros_the_help_lists_play_and_play_says_how_to_get_it(capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "rclpy", None)
    with pytest.raises(SystemExit, match="0"):
        main(["--help"])
    assert "Publish images" in capsys.readouterr().out
    assert main(["play", "video.mp4"]) == 1
    assert capsys.readouterr().err.startswith("mde play: rclpy is not installed; source ROS 2")


def test_a_missing_base_library_gets_the_pip_step(mde, monkeypatch):
    monkeypatch.setenv("ROS_DISTRO", "jazzy")
    monkeypatch.setitem(sys.modules, "tqdm", None)
    monkeypatch.delitem(sys.modules, "mde_core.cli.predict", raising=False)
    error = mde("predict", "--help")
    assert error.startswith("mde predict: tqdm is not installed")
    assert error.endswith(f"install -r {ROOT}/requirements.txt 'numpy<2'")


@pytest.mark.parametrize("file", ["setup.py", "package.xml", "CHANGELOG.md", "CITATION.cff"])
def test_the_version_is_the_same_everywhere(file):
    stated = re.search(
        r'(?m)(?:version="|<version>|^## |^version: )(\d+\.\d+\.\d+)', (ROOT / file).read_text()
    )
    assert stated[1] == mde_core.__version__
