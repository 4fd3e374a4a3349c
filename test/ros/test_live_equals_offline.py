import copy

import numpy as np
import pytest
from mcap.reader import make_reader
from rclpy.serialization import deserialize_message
from ros_rig import values_of

from mde_core.io.sources.factory import open_input
from mde_ros.messages import CLASSES, depth_pixels
from mde_ros.outputs import TOPICS


def read_with_rclpy(file):
    with file.open("rb") as stream:
        return [
            (
                channel.topic.removeprefix("/endoscope/"),
                deserialize_message(each.data, CLASSES[schema.name]),
            )
            for schema, channel, each in make_reader(stream).iter_messages()
        ]


@pytest.fixture
def bag(mde, tmp_path, _renderer):
    assert (
        mde("render", "--bag", "--out", tmp_path / "bag", "--frames", 6, "--size", "320x240")
        is None
    )
    return tmp_path / "bag"


def test_a_bags_own_messages_give_on_every_topic_what_predict_writes(
    bag, mde, tmp_path, rig, start_node
):
    """As `ros2 bag play` sends them, with one frame under way at a time."""
    assert mde("predict", bag, "--bag", "--out", tmp_path / "out") is None
    played, offline = (
        read_with_rclpy(next(each.glob("*.mcap"))) for each in (bag, tmp_path / "out")
    )
    frames = [message for topic, message in played if topic == "image_raw/compressed"]
    start_node(use_sim_time=True)
    rig.listen(*TOPICS)
    rig.start_camera(type(frames[0]))
    camera = next(iter(open_input(bag))).calibration
    # The stamps of this warm-up lie ahead, so the node starts afresh with the bag.
    rig.stream_until(
        *TOPICS, message=copy.deepcopy(frames[0]), info=rig.info_publisher(), camera=camera
    )
    for frame in frames:
        rig.replay(frame)
        rig.until(lambda frame=frame: all(rig.reply(topic, frame.header) for topic in TOPICS))
    assert len(offline) == 6 * len(TOPICS)
    for topic, expected in offline:
        live = rig.reply(topic, expected.header)
        if topic == "depth/status":
            assert values_of(live) | {"latency_ms": 0} == values_of(expected) | {"latency_ms": 0}
        else:
            is_equal = live == expected
            assert is_equal, topic


def test_the_player_keeps_a_bags_stamps_and_the_node_gives_predicts_depth(
    bag, mde, tmp_path, rig, spawn, start_node
):
    assert mde("predict", bag, "--out", tmp_path / "out") is None
    names = {frame.header.stamp: frame.name for frame in open_input(bag)}
    start_node()
    rig.listen("depth")
    spawn("mde_ros.player", bag, "--loop", "--rate", 10)
    rig.until(lambda: {each.header.stamp.nanosec for each in rig.heard["depth"]} == names.keys())
    for live in rig.heard["depth"][-3:]:
        expected = np.load(tmp_path / f"out/depth/{names[live.header.stamp.nanosec]}.npy")
        np.testing.assert_array_equal(depth_pixels(live), expected)
