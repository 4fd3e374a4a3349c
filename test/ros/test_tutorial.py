"""Runs the commands of docs/tutorial.md, at a tiny size.

The GPU is the fake one. `ros2 launch` and `ros2 bag record` are not on PyPI, so the node is started
with the launch's arguments, and real subscriptions to the named topics are written with rosbags.
"""

import json
import re
import shlex
from functools import partial
from pathlib import Path

import pytest
from boards import filmed, printed
from factories import LENSES, border_mask, save_video
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore
from sensor_msgs.msg import CameraInfo, Image

from mde_core import Camera
from mde_core.io.messages.topics import NAMESPACE
from mde_core.io.sources.factory import open_input
from mde_ros.outputs import TOPICS

pytestmark = pytest.mark.slow

TUTORIAL = Path(__file__).parents[2] / "docs/tutorial.md"
SCOPE = Camera(320, 320, 165, 165, 159.5, 159.5, LENSES["equidistant"])
TINY = {
    "render": "--frames 6 --size 96",
    "adapt": "--minutes 0",
    "play": "--loop",
}


def commands():
    blocks = re.findall(r"```bash\n(.*?)```", TUTORIAL.read_text(), re.DOTALL)
    for line in "".join(blocks).replace("\\\n", " ").splitlines():
        line = line.partition("#")[0]
        tiny = [options for name, options in TINY.items() if line.startswith(f"mde {name} ")]
        if words := shlex.split(" ".join([line, *tiny])):
            yield words


@pytest.fixture
def lab(mde, tmp_path, monkeypatch, _renderer):
    """A folder with all that the tutorial asks its reader to bring."""
    monkeypatch.chdir(tmp_path)
    circle = border_mask("circle", 320, 320)
    save_video(Path("board.mp4"), filmed(printed(7, 6), SCOPE, 16, circle, fill=0.7))
    SCOPE.to_yaml("true.yaml")
    scope = ["--camera", "true.yaml", "--border", "round", "--frames", 16]
    assert mde("render", "--out", "real", *scope) is None
    frames = [frame.rgb * circle[..., None] for frame in open_input(Path("real"))]
    for name, part in {"case1": frames[:5], "case2": frames[5:10], "case3": frames[10:]}.items():
        save_video(Path(f"{name}.mp4"), part)


class Recorder:
    def __init__(self, rig, words):
        self._folder, self.heard = words[words.index("-o") + 1], {}
        for topic in (word for word in words if word.startswith("/")):
            name = topic.removeprefix(f"{NAMESPACE}/")
            kind = TOPICS.get(name, CameraInfo if name == "camera_info" else Image)
            messages = self.heard[topic, kind] = []
            rig.create_subscription(kind, name, partial(self._keep, rig, messages), 50, raw=True)

    def _keep(self, rig, messages, data):
        messages.append((rig.get_clock().now().nanoseconds, data))

    def save(self):
        with Writer(self._folder, version=9, storage_plugin=StoragePlugin.MCAP) as bag:
            for (topic, kind), messages in self.heard.items():
                name = f"{kind.__module__.partition('.')[0]}/msg/{kind.__name__}"
                channel = bag.add_connection(topic, name, typestore=get_typestore(Stores.LATEST))
                for logged, data in messages:
                    bag.write(channel, logged, data)


def test_the_tutorial_leads_from_a_board_to_a_report(
    lab, fake_gpu, mde, rig, spawn, start_node, unet_file
):
    for words in commands():
        match words:
            case ["ros2", "launch", "mde_ros", "depth.launch.py", *arguments]:
                start_node(**dict(argument.split(":=") for argument in arguments))
            case ["ros2", "bag", "record", *arguments]:
                recorder = Recorder(rig, arguments)
            case ["mde", "play", source, *arguments]:
                spawn("mde_ros.player", Path(source).resolve(), *arguments)
                rig.until(lambda heard=recorder.heard: min(map(len, heard.values())) >= 6)
                recorder.save()
            case ["mde", "adapt", *arguments]:
                error = mde("adapt", *arguments, "--model", unet_file)  # It is quicker to export.
                assert "too few held-out frames" in error
            case ["mde", *arguments]:
                assert mde(*arguments) is None, words
            case _:
                pytest.fail(f"no way to run {words}")
    assert Camera.from_yaml("camera.yaml").fx == pytest.approx(SCOPE.fx, rel=0.01)
    models = {
        each["model"]: each
        for each in json.loads(Path("report/metrics.json").read_text())["models"]
    }
    assert min(each["scored_frames"] for each in models.values()) >= 3
    assert models["recorded"]["absrel"] == pytest.approx(models["scope.engine"]["absrel"], rel=0.3)
    compared = json.loads(Path("comparison/metrics.json").read_text())["models"]
    assert compared[0]["inconsistency"] == pytest.approx(compared[1]["inconsistency"], rel=0.5)
    assert "<html" in Path("report/report.html").read_text()
