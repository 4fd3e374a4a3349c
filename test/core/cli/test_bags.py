import json
import signal
import subprocess
import sys
import time
from collections import defaultdict
from functools import partial

import bags
import numpy as np
import pytest
from bags import IMAGES, INFO, MS, session, stamp_at, write_bag
from factories import make_camera
from mcap.reader import make_reader
from rosbags.highlevel import AnyReader

from mde_core import Camera
from mde_core.io.messages.topics import TYPES
from mde_core.io.sources.factory import open_input
from mde_core.io.sources.source import ReaderOptions
from mde_core.io.trajectories.poses import read_poses
from mde_core.utils.files.images import write_image


@pytest.fixture
def bag(tmp_path):
    return write_bag(tmp_path / "bag", session())


def contents(folder):
    """By rosbags, from the metadata and the bag's own message definitions."""
    found = defaultdict(list)
    with AnyReader([folder]) as reader:
        for connection, logged, data in reader.messages():
            message = reader.deserialize(data, connection.msgtype)
            found[connection.topic.removeprefix("/endoscope/")].append((logged, message))
        assert reader.message_count == sum(map(len, found.values()))
    return found


def test_a_bag_gives_what_python_gives(bag, mde, tmp_path, estimator):
    assert mde("predict", bag, "--out", tmp_path / "out", "--preview") is None
    for index in range(6):
        seconds = bags.stamp_at(index) / 10**9
        expected = estimator(bags.picture(index), bags.CAMERA, seconds=seconds).depth
        np.testing.assert_array_equal(np.load(tmp_path / f"out/depth/{index:06d}.npy"), expected)


def test_a_predicted_bag_has_the_nodes_topics_under_the_original_stamps(
    bag, mde, tmp_path, estimator
):
    assert mde("predict", bag, "--out", tmp_path / "out", "--bag") is None
    found = contents(tmp_path / "out")
    assert found.keys() == TYPES.keys()
    for messages in found.values():
        headers = [
            (logged, each.header.stamp.nanosec, each.header.frame_id) for logged, each in messages
        ]
        assert headers == [(stamp_at(n) + MS, n * 40 * MS, "scope") for n in range(6)]
    expected = estimator(bags.picture(0), bags.CAMERA).depth
    np.testing.assert_array_equal(found["depth"][0][1].data.view("<f4"), expected.ravel())
    with (tmp_path / "out/depth_0.mcap").open("rb") as file:
        assert len(list(make_reader(file, validate_crcs=True).iter_messages())) == 6 * len(TYPES)


def test_images_get_stamps_and_topics_can_be_chosen(sequence_folder, mde, tmp_path):
    assert mde("predict", sequence_folder, "--out", tmp_path, "--bag", "--topics", "points") is None
    found = contents(tmp_path)
    assert found.keys() == {"points", "depth/status"}
    assert [logged for logged, _ in found["points"]][::3] == [0, 100 * MS]


@pytest.mark.slow
def test_no_bag_is_overwritten_unasked(bag, mde, tmp_path):
    command = ["predict", bag, "--bag", "--out"]
    assert "another bag" in mde(*command, bag, "--overwrite")
    assert mde(*command, tmp_path / "out") is None
    assert "--overwrite" in mde(*command, tmp_path / "out")
    assert mde(*command, tmp_path / "out", "--overwrite") is None
    assert mde("predict", bag, "--out", bag) is None
    assert "another bag" in mde(*command, bag, "--overwrite")
    assert len(list(open_input(bag))) == 6
    assert "already holds" in mde("render", "--bag", "--out", bag)


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_run_leaves_a_readable_bag(tmp_path, number):
    frames = [(IMAGES, bags.image(stamp_at(n), bags.picture(0))) for n in range(2000)]
    words = [write_bag(tmp_path / "bag", frames), "--fov", "90", "--bag", "--out", tmp_path / "out"]
    # A shell's background jobs ignore SIGINT, and so would their children.
    heed_interrupts = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    command = [sys.executable, "-m", "mde_core", "predict", *words]
    with subprocess.Popen(command, preexec_fn=heed_interrupts) as process:
        file = tmp_path / "out/depth_0.mcap"
        while process.poll() is None and not (file.exists() and file.stat().st_size > 10**6):
            time.sleep(0.01)
        process.send_signal(number)
    written = list(open_input(tmp_path / "out", ReaderOptions(recorded=True)))
    assert 2 < len(written) < 2000
    if number != signal.SIGKILL:
        assert process.returncode == 130
        assert len(contents(tmp_path / "out")["depth"]) == len(written)


@pytest.mark.slow
def test_a_rendered_bag_is_its_sequence(sequence_folder, mde, tmp_path):
    assert (
        mde("render", "--out", tmp_path / "bag", "--bag", "--frames", 6, "--size", 192, "--seed", 5)
        is None
    )
    frames = list(open_input(tmp_path / "bag", ReaderOptions(truth=True)))
    poses = read_poses(sequence_folder / "poses.txt")
    np.testing.assert_allclose(
        [frame.pose.position for frame in frames], poses.positions, atol=1e-9
    )
    np.testing.assert_allclose(
        [frame.header.stamp / 1e9 for frame in frames], poses.times, atol=1e-9
    )
    for frame, twin in zip(
        frames, open_input(sequence_folder, ReaderOptions(truth=True)), strict=True
    ):
        np.testing.assert_array_equal(frame.rgb, twin.rgb)
        np.testing.assert_array_equal(frame.truth.boundary, twin.truth.boundary)
        known = ~np.isnan(twin.truth.depth)
        np.testing.assert_allclose(frame.truth.depth[known], twin.truth.depth[known], atol=6e-6)
        assert frame.calibration == twin.calibration
    assert mde("evaluate", tmp_path / "bag", sequence_folder, "--out", tmp_path) is None
    first, second = json.loads((tmp_path / "metrics.json").read_text())["sequences"]
    assert first["absrel"] == pytest.approx(second["absrel"], rel=1e-3)


def test_extract_keeps_the_frames_of_one_calibration(mde, tmp_path):
    zoomed = (INFO, bags.info(stamp_at(4), make_camera("pinhole", 96, 72)))
    entries = [*session(truth=None)[::2], (INFO, bags.info(stamp_at(0))), zoomed]
    assert mde("extract", write_bag(tmp_path / "bag", entries), "--out", tmp_path / "out") is None
    assert Camera.from_yaml(tmp_path / "out/camera.yaml") == bags.CAMERA
    assert "000000" <= max(path.stem for path in tmp_path.glob("out/images/*")) < "000004"


def test_an_unreadable_frame_has_the_status_that_the_node_gives_it(mde, tmp_path):
    entries = session(3, truth=None)
    entries[0][1].encoding = entries[4][1].encoding = "rgb565"
    assert (
        mde("predict", write_bag(tmp_path / "bag", entries), "--out", tmp_path / "out", "--bag")
        is None
    )
    statuses = [each for _, each in contents(tmp_path / "out")["depth/status"]]
    assert [each.status[0].values[0].value for each in statuses] == [
        "dropped",
        "answered",
        "dropped",
    ]
    assert [each.header.stamp.nanosec for each in statuses] == [0, 40 * MS, 80 * MS]
    assert "rgb565" in statuses[2].status[0].message


def test_no_image_gets_the_stamp_of_an_unreadable_one(mde, tmp_path):
    for number in (0, 2):
        write_image(tmp_path / f"in/{number}.png", bags.picture(number))
    (tmp_path / "in/1.png").touch()
    assert mde("predict", tmp_path / "in", "--fov", 100, "--out", tmp_path / "out", "--bag") is None
    assert [logged for logged, _ in contents(tmp_path / "out")["depth"]] == [0, round(2e9 / 30)]
