"""A bag is played to a real node and given to `mde predict`, and all messages are compared."""

import copy
import json

import bags
import numpy as np
import pytest
import robots
from factories import bordered_frame, make_camera
from mcap.reader import make_reader
from rclpy.serialization import deserialize_message
from ros_rig import values_of

from mde_core.cli.main import main
from mde_core.geometry.pose import pose_matrix
from mde_core.io.messages.fields import POSE as POSE_TYPE
from mde_core.io.messages.fields import TF_MESSAGE
from mde_core.io.sources.discovery import RECORD
from mde_core.io.sources.factory import open_input
from mde_core.runtime.openvino_backend import OpenVinoBackend
from mde_ros import calibrations
from mde_ros.messages import CLASSES, depth_pixels, stamp_of
from mde_ros.outputs import TOPICS
from mde_ros.pose_inputs import LATCHED
from mde_ros.tf_message import tf_message_type

pytestmark = pytest.mark.slow

IMAGES, INFO, POSE = (f"/endoscope/{name}" for name in ("image_raw", "camera_info", "pose"))
STATUS = "depth/status"
PERIOD = 40 * bags.MS
START = 50 * 10**9  # Before the rig's own stamps, so that the node starts afresh with the bag.


def read_with_rclpy(file):
    with file.open("rb") as stream:
        return [
            (
                channel.topic.removeprefix("/endoscope/"),
                deserialize_message(each.data, CLASSES[schema.name])
                if schema.name in CLASSES
                else each.data,
            )
            for schema, channel, each in make_reader(stream).iter_messages()
            if schema.name in (*CLASSES, TF_MESSAGE)
        ]


@pytest.fixture
def play_live(rig, start_node, monkeypatch):
    """Plays a bag as `ros2 bag play` does, with one frame under way. Gives each frame's header."""
    monkeypatch.setattr(calibrations, "OWN_WAIT", 0.5)  # For a busy machine.

    def play(bag, **parameters):
        played = read_with_rclpy(next(bag.glob("*.mcap")))
        first = next(message for topic, message in played if topic.startswith("image_raw"))
        start_node(use_sim_time=True, **parameters)
        rig.listen(*TOPICS)
        rig.start_camera(type(first))
        publishers = {"camera_info": rig.info_publisher()}
        if parameters.get("scale_source") == "pose":
            publishers["pose"] = rig.create_publisher(CLASSES[POSE_TYPE], "pose", 100)
        if "pose_frame" in parameters:
            for topic, qos in (("/tf", 100), ("/tf_static", LATCHED)):
                publishers[topic] = rig.create_publisher(tf_message_type(), topic, qos)
        rig.until(lambda: all(each.get_subscription_count() for each in publishers.values()))
        camera = next(iter(open_input(bag))).calibration
        warm_up = copy.deepcopy(first)
        rig.stream_until(*TOPICS, message=warm_up, info=publishers["camera_info"], camera=camera)
        rig.exchange(warm_up)
        headers = []
        for topic, message in played:
            if topic in publishers:
                publishers[topic].publish(message)
                rig.pause(0.02)
            elif topic.startswith("image_raw"):
                rig.replay(message)
                rig.until(lambda header=message.header: rig.reply(STATUS, header))
                headers.append(message.header)
        return headers

    return play


def assert_live_equals(rig, out):
    """Compares every message in predict's bag with the node's, and returns the statuses."""
    offline = read_with_rclpy(next(out.glob("*.mcap")))
    for topic, expected in offline:
        live = rig.until(lambda topic=topic, header=expected.header: rig.reply(topic, header))
        where = topic, stamp_of(expected)
        if topic == STATUS:
            untimed = [values_of(each) | {"latency_ms": 0} for each in (live, expected)]
            assert untimed[0] == untimed[1], where
            live.status[0].values = expected.status[0].values
        is_equal = live == expected
        assert is_equal, where
    sent = {(topic, stamp_of(each)) for topic in TOPICS for each in rig.heard[topic]}
    written = {(topic, stamp_of(each)) for topic, each in offline}
    assert {each for each in sent - written if each[1] < 100 * 10**9 and each[0] != STATUS} == set()
    return [values_of(each) for topic, each in offline if topic == STATUS]


def logged_in_order(messages):
    return [(topic, message, START + n * bags.MS) for n, (topic, message) in enumerate(messages)]


@pytest.fixture(scope="module")
def bag(tmp_path_factory, _renderer):
    out = tmp_path_factory.mktemp("rendered") / "bag"
    assert main(["render", "--bag", "--out", str(out), "--frames", "6", "--size", "320x240"]) == 0
    return out


def test_compressed_frames_give_on_every_topic_what_predict_writes(
    bag, mde, tmp_path, rig, play_live
):
    assert mde("predict", bag, "--bag", "--out", tmp_path / "out") is None
    play_live(bag)
    statuses = assert_live_equals(rig, tmp_path / "out")
    assert [each["outcome"] for each in statuses] == ["answered"] * 6
    assert len(read_with_rclpy(next((tmp_path / "out").glob("*.mcap")))) == 6 * len(TOPICS)


@pytest.fixture
def _blue_frames_fail(monkeypatch):
    run = OpenVinoBackend.__call__

    def fail_on_blue(backend, image, rays):
        depth, *rest = run(backend, image, rays)
        return depth * (np.nan if image[..., 2].sum() > image[..., 0].sum() else 1), *rest

    monkeypatch.setattr(OpenVinoBackend, "__call__", fail_on_blue)


@pytest.mark.usefixtures("_blue_frames_fail")
def test_each_outcome_is_the_same(mde, tmp_path, rig, play_live):
    old, new = make_camera(), make_camera("plumb_bob")
    good, smaller = (bordered_frame(kind, 320, 240)[0] for kind in ("circle", "octagon"))
    script = [  # The stamp in periods, the frame, its own calibration, and the outcome.
        (0, good, old, "answered"),
        (1, 0 * good, old, "refused"),
        (2, good[:120], old, "dropped"),  # The calibration is for another aspect ratio.
        (3, good[..., ::-1], old, "failed"),
        (5, good, old, "answered"),
        (4, good, old, "answered"),  # It was overtaken.
        (6, good, new, "answered"),
        (7, good, None, "dropped"),  # It may belong to either side of the change.
        (12, good, None, "answered"),
        (-100, smaller, old, "answered"),  # Another recording begins.
    ]
    messages = []
    for periods, rgb, camera, _ in script:
        stamp = START + periods * PERIOD
        messages += [(INFO, bags.info(stamp, camera))] if camera else []
        messages.append((IMAGES, bags.image(stamp, rgb)))
    bag, out = bags.write_bag(tmp_path / "bag", logged_in_order(messages)), tmp_path / "out"

    error = mde("predict", bag, "--bag", "--out", out, "--no-screening")
    assert "1 frames have no depth" in error
    assert error.endswith("frame 000003: the model's output is not finite")
    headers = play_live(bag, screening=False)
    live = [rig.reply(STATUS, header) for header in headers]
    assert [values_of(each)["outcome"] for each in live] == [row[-1] for row in script]
    assert len(assert_live_equals(rig, out)) == len(script)
    # A frame that the bag's reader rejects is also listed, with the node's reason.
    (left_out,) = json.loads((out / RECORD).read_text())["left_out"]
    assert (left_out["name"], left_out["reason"]) == ("000007", live[7].status[0].message)
    used = [rig.reply("depth/camera_info", headers[n]).distortion_model for n in (5, 6, 8, 9)]
    assert used == [camera.lens.model for camera in (old, new, new, old)]


def test_poses_set_the_same_scale(flight_folder, mde, tmp_path, rig, play_live):
    """Two frames are swapped, one pose has a wild stamp, and at the end the clock starts again."""
    frames = list(open_input(flight_folder))[:30]
    rows = np.loadtxt(flight_folder / "poses.txt")[: len(frames)]
    order = [*range(20), 21, 20, *range(22, len(frames))]
    stamps = [START + round(seconds * 1e9) for seconds in rows[:, 0] - rows[0, 0]]
    poses = [
        (POSE, bags.pose(stamp + 10**12 * (n == 24), *row[1:4], quaternion=row[4:]))
        for n, (stamp, row) in enumerate(zip(stamps, rows, strict=True))
    ]
    lead = 4  # A robot's poses come sooner than the video does.
    messages = [(INFO, bags.info(START, frames[0].calibration)), *poses[:lead]]
    for place, n in enumerate(order):
        messages += [(IMAGES, bags.image(stamps[n], frames[n].rgb)), *poses[place + lead :][:1]]
    for n in range(3):
        stamp = stamps[n] - 20 * 10**9
        messages.append((POSE, bags.pose(stamp, *rows[n, 1:4], quaternion=rows[n, 4:])))
        messages.append((IMAGES, bags.image(stamp, frames[n].rgb)))
    bag, out = bags.write_bag(tmp_path / "bag", logged_in_order(messages)), tmp_path / "out"

    assert mde("predict", bag, "--bag", "--out", out, "--poses", POSE) is None
    play_live(bag, scale_source="pose")
    sources = [each["scale_source"] for each in assert_live_equals(rig, out)]
    assert sources[-6:-2] == ["pose"] * 3 + ["model"]


@pytest.mark.usefixtures("_tf2_msgs")
def test_tf_sets_the_same_scale(flight_folder, mde, tmp_path, rig, play_live, capsys):
    """A tracker sees the scope and the patient, and sends a pose for every second frame."""
    frames = list(open_input(flight_folder))[:20]
    rows = np.loadtxt(flight_folder / "poses.txt")
    patient, lens = robots.STATIC.values()
    messages = [
        (INFO, bags.info(START, frames[0].calibration)),
        ("/tf_static", robots.tf_message(robots.link(("sensor", "lens"), 0, lens))),
    ]
    for n, row in enumerate(rows[: len(frames) + 2]):
        sensor = patient @ pose_matrix(row[1:4], row[4:]) @ np.linalg.inv(lens)
        seen = {"patient": patient, "sensor": sensor}.items()
        links = [robots.link(("tracker", name), n * PERIOD / 1e9, at) for name, at in seen]
        messages += [("/tf", robots.tf_message(*links, start=START))] * (n % 2 == 0)
        if n >= 2:
            messages.append((IMAGES, bags.image(START + (n - 2) * PERIOD, frames[n - 2].rgb)))
    bag, out = bags.write_bag(tmp_path / "bag", logged_in_order(messages)), tmp_path / "out"

    frame_options = "--pose-frame", "lens", "--world-frame", "patient"
    assert mde("predict", bag, "--bag", "--out", out, *frame_options) is None
    summary = capsys.readouterr().out
    play_live(bag, pose_frame="lens", world_frame="patient")
    sources = [each["scale_source"] for each in assert_live_equals(rig, out)]
    assert sources[-3:] == ["pose"] * 3
    assert f"poses set the scale of {sources.count('pose')} of 20 frames; for most" in summary


def test_the_player_keeps_a_bags_stamps_and_the_node_gives_predicts_depth(
    bag, mde, tmp_path, rig, spawn, start_node
):
    # A steady scale would depend on the frames that a busy node skips.
    assert mde("predict", bag, "--out", tmp_path / "out", "--no-steady") is None
    names = {frame.header.stamp: frame.name for frame in open_input(bag)}
    start_node(steady=False)
    rig.listen("depth")
    spawn("mde_ros.player", bag, "--loop", "--rate", 10)
    rig.until(lambda: {each.header.stamp.nanosec for each in rig.heard["depth"]} == names.keys())

    def start_of_a_loop():
        """Only there is the border found on the same frame as offline."""
        heard = rig.heard["depth"]
        for run in zip(heard, heard[1:], heard[2:], strict=False):
            first, second, third = map(stamp_of, run)
            if min(names) == first < second < third:
                return run
        return None

    for live in rig.until(start_of_a_loop):
        expected = np.load(tmp_path / f"out/depth/{names[live.header.stamp.nanosec]}.npy")
        np.testing.assert_array_equal(depth_pixels(live), expected)
