"""What an operating room does to the node. benchmarks/soak.py times the same faults."""

import shutil
import signal
import threading
import time

import cv2
import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from factories import bordered_frame, make_camera
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from rclpy.lifecycle import LifecyclePublisher
from rclpy.parameter import Parameter
from rclpy.qos import DurabilityPolicy
from ros_rig import CAMERA, RGB, Rig, camera_info_message, image_message, values_of
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import Header

from mde_core import FieldOfView
from mde_core.io.messages.images import decode_camera_info
from mde_core.runtime.model_files import BUNDLED_MODEL
from mde_core.runtime.openvino_backend import OpenVinoBackend
from mde_core.utils.files.images import encode_image
from mde_ros import calibrations, worker
from mde_ros.messages import depth_pixels
from mde_ros.node import DepthNode

pytestmark = pytest.mark.slow

OTHER = make_camera("plumb_bob")
RECT = ("rect/image", "rect/depth", "rect/camera_info")


@pytest.fixture
def info(rig, start_node):
    """The CameraInfo publisher of a node that has answered a first frame."""
    start_node(steady=False)  # So that depth does not depend on which frames were skipped.
    rig.listen("depth", "depth/camera_info", "depth/status")
    rig.start_camera()
    publisher = rig.info_publisher()
    rig.stream_until("depth", "depth/camera_info", "depth/status", info=publisher)
    rig.pause(0.3)  # A CameraInfo that is still on its way would pass for the next camera's.
    return publisher


def calibration_of(rig, header):
    return decode_camera_info(rig.until(lambda: rig.reply("depth/camera_info", header)))


def test_a_camera_that_stops_is_named_and_its_first_frame_back_is_answered(rig, info):
    assert rig.diagnosis("nothing arrives").status[0].level == DiagnosticStatus.WARN
    assert values_of(rig.exchange())["outcome"] == "answered"


def test_a_new_camera_gets_no_depth_until_its_own_calibration_comes(rig, info):
    rig.destroy_publisher(info)
    info = rig.info_publisher()
    rig.start_camera()
    first = rig.stamp + 1
    assert "the camera changed" in rig.stream_until("depth/status")[0].status[0].message
    rig.stream_until("depth/camera_info", info=info, camera=OTHER)
    since = [each for each in rig.heard["depth/camera_info"] if each.header.stamp.sec >= first]
    assert {decode_camera_info(each) for each in since} == {OTHER}


def test_a_calibration_that_stays_serves_a_restarted_camera(rig, start_node):
    latched = rig.info_publisher(durability=DurabilityPolicy.TRANSIENT_LOCAL)
    latched.publish(camera_info_message(Header(), CAMERA))
    start_node()
    rig.listen("depth/camera_info")
    for _ in range(2):
        rig.start_camera()
        assert decode_camera_info(rig.stream_until("depth/camera_info")[0]) == CAMERA


def test_a_crashed_drivers_calibration_is_not_the_next_ones(estimator, monkeypatch):
    monkeypatch.setattr(calibrations, "NEW_CAMERA_WAIT", -1)
    known = calibrations.LiveCalibration("camera_info", estimator.card)
    old_camera, old_info, new_camera = b"a" * 12 + b"1", b"a" * 12 + b"2", b"b" * 12 + b"1"
    known.update_publishers({old_camera}, {old_info})
    known.add(camera_info_message(Header(), CAMERA))
    assert known.current() == CAMERA
    known.update_publishers({old_camera, new_camera}, {old_info})
    with pytest.raises(calibrations.CalibrationError, match="the camera changed"):
        known.current()
    known.update_publishers({old_camera}, {old_info})  # It was only a visitor.
    assert known.current() == CAMERA


def test_a_frame_gets_the_calibration_with_its_stamp_whichever_comes_first(rig, info, monkeypatch):
    monkeypatch.setattr(calibrations, "OWN_WAIT", 20)
    for info_first, camera in [(False, CAMERA), (False, OTHER), (True, CAMERA), (False, OTHER)]:
        if info_first:
            header = Header()
            header.stamp.sec, header.stamp.nanosec = rig.stamp + 1, 7
            info.publish(camera_info_message(header, camera))
            rig.pause(0.1)
        header = rig.send()
        if not info_first:
            rig.pause(0.1)
            info.publish(camera_info_message(header, camera))
        assert calibration_of(rig, header) == camera


def test_a_calibration_is_rescaled_only_to_its_own_aspect(rig, info):
    larger, wider = (bordered_frame("circle", width, 480)[0] for width in (640, 854))
    assert calibration_of(rig, rig.send(image_message(Header(), larger))).fx == 2 * CAMERA.fx
    reason = rig.exchange(image_message(Header(), wider)).status[0].message
    assert "320x240 but the frame is 854x480" in reason


def test_four_ambiguous_coefficients_stop_the_depth(rig, info):
    message = camera_info_message(Header(), OTHER)
    message.d = message.d[:4]
    info.publish(message)
    rig.diagnosis("ambiguous")
    assert values_of(rig.exchange())["outcome"] == "dropped"


def test_a_padded_big_endian_frame_gives_the_same_depth(rig, info, estimator):
    rows = np.pad(
        (RGB[..., ::-1] * np.uint16(257) & 0xFF00).astype(">u2"), ((0, 0), (0, 5), (0, 0))
    )
    frame = Image(height=240, width=320, encoding="bgr16", is_bigendian=1, step=325 * 6)
    frame.data.frombytes(rows.tobytes())
    (depth,) = rig.stream_until("depth", message=frame)
    np.testing.assert_array_equal(depth_pixels(depth), estimator(RGB, CAMERA).depth)


def test_a_cut_jpeg_is_dropped(rig, start_node):
    start_node(fov_deg=100.0)
    rig.listen("depth", "depth/status")
    rig.start_camera(CompressedImage)
    jpeg = encode_image(RGB, ".jpg")
    rig.stream_until("depth", message=CompressedImage(format="jpeg", data=jpeg))
    status = rig.exchange(CompressedImage(format="jpeg", data=jpeg[: len(jpeg) // 2]))
    assert "cut short" in status.status[0].message
    assert rig.reply("depth", status.header) is None


def test_a_flood_is_named_and_each_answer_is_its_own_frames(rig, info, monkeypatch, estimator):
    pictures = [bordered_frame("circle", 320, 240, phase)[0] for phase in range(3)]
    expected = [estimator(rgb, CAMERA).depth for rgb in pictures]
    run = OpenVinoBackend.__call__
    monkeypatch.setattr(OpenVinoBackend, "__call__", lambda *a: (time.sleep(0.2), run(*a))[1])
    first = rig.stamp + 1

    def flood():
        rig.send(image_message(Header(), pictures[(rig.stamp + 1) % 3]))
        rig.pause(0.01)
        is_named = any("twice as fast" in m.status[0].message for m in rig.heard["diagnostics"])
        answers = [depth for depth in rig.heard["depth"] if depth.header.stamp.sec >= first]
        return is_named and len(answers) > 1 and answers

    answers = rig.until(flood)
    assert len(answers) < (rig.stamp - first) / 2
    for depth in answers:
        np.testing.assert_allclose(depth_pixels(depth), expected[depth.header.stamp.sec % 3], 1e-5)


def test_a_stalled_subscriber_holds_up_no_one(rig, spawn):
    spawn("mde_ros.depth_node", ros_args=["-p", "fov_deg:=100"])
    stalled = spawn("benchmarks.stalling_subscriber")
    rig.listen("depth")
    rig.start_camera()
    rig.until(lambda: rig.count_subscribers(f"{rig.get_namespace()}/depth") == 2)
    frame = image_message(Header(), bordered_frame("circle", 1920, 1080)[0])
    rig.stream_until("depth", message=frame)
    stalled.send_signal(signal.SIGSTOP)
    try:
        # More than the node's history and its shared memory hold.
        for _ in range(15):
            assert rig.stream_until("depth", message=frame)[0].width == 1920
            rig.heard["depth"].clear()
    finally:
        stalled.kill()


def test_sim_time_may_pause_and_loop(rig, start_node):
    start_node(use_sim_time=True, fov_deg=100.0)
    clock = rig.create_publisher(Clock, "/clock", 1)
    rig.listen("depth")
    rig.start_camera()
    for seconds in (500, 500, 20):
        message, rig.stamp = Clock(), seconds
        message.clock.sec = seconds
        rig.until(lambda m=message: clock.publish(m) or rig.diagnosis().header.stamp == m.clock)
        assert seconds < rig.stream_until("depth")[0].header.stamp.sec < seconds + 300


def test_a_backend_that_raises_is_an_error_in_diagnostics(rig, info, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(OpenVinoBackend, "__call__", lambda *_: 1 / 0)
        rig.send()
        assert rig.diagnosis("ZeroDivisionError").status[0].level == DiagnosticStatus.ERROR
    assert values_of(rig.exchange())["outcome"] == "answered"


def test_a_backend_that_hangs_is_an_error_and_ends_the_node(rig, executor, monkeypatch):
    stop, release = threading.Event(), threading.Event()
    parameters = [Parameter("fov_deg", value=100.0)]
    executor.add_node(node := DepthNode(rig.get_namespace(), stop, parameter_overrides=parameters))
    node.autostart()
    rig.listen("depth/status")
    rig.start_camera()
    rig.stream_until("depth/status")
    monkeypatch.setattr(worker, "STOP_GRACE", 0)
    monkeypatch.setattr(OpenVinoBackend, "__call__", lambda *_: release.wait(60) / 0)
    rig.send()
    try:
        assert rig.diagnosis("stopped answering").status[0].level == DiagnosticStatus.ERROR
        node.trigger_deactivate()
        assert node.is_stuck
        assert stop.is_set()
    finally:
        release.set()
        rig.pause(0.2)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: data[: len(data) // 2], "cut short"),
        (lambda data: data.replace(b'"format_version":5', b'"format_version":9'), "upgrade"),
    ],
)
def test_an_unusable_model_ends_the_node_with_its_cause(spawn, tmp_path, damage, cause):
    (tmp_path / "model.onnx").write_bytes(damage(BUNDLED_MODEL.read_bytes()))
    shutil.copy(BUNDLED_MODEL.with_suffix(".safetensors"), tmp_path)
    node = spawn("mde_ros.depth_node", ros_args=["-p", f"model:={tmp_path}/model.onnx"])
    assert node.wait(30) == 1
    assert cause in node.stderr.read().splitlines()[-1]


def test_a_transition_that_the_state_lacks_is_refused(rig, info):
    again = Transition(id=Transition.TRANSITION_CONFIGURE)
    assert not rig.call(ChangeState, "change_state", transition=again).success
    assert values_of(rig.exchange())["outcome"] == "answered"


def test_transitions_under_load(rig, info, estimator):
    load = rig.create_timer(
        0.01, lambda: (info.publish(camera_info_message(Header(), CAMERA)), rig.send())
    )
    down = [Transition.TRANSITION_DEACTIVATE, Transition.TRANSITION_CLEANUP]
    up = [Transition.TRANSITION_CONFIGURE, Transition.TRANSITION_ACTIVATE]
    for step in [down[0], up[1]] * 3 + down + up:
        assert rig.call(ChangeState, "change_state", transition=Transition(id=step)).success
        rig.pause(0.05)
    load.cancel()
    rig.stream_until("depth", info=info)
    expected = estimator(RGB, CAMERA).depth
    assert all(np.array_equal(depth_pixels(m), expected, True) for m in rig.heard["depth"])
    assert "failed" not in {values_of(status)["outcome"] for status in rig.heard["depth/status"]}


@pytest.mark.parametrize(
    ("seconds", "number"),
    [(0, signal.SIGINT), (0.3, signal.SIGTERM), (0.7, signal.SIGINT), (1.1, signal.SIGTERM)],
)
def test_signals_during_the_start_end_the_node_cleanly(rig, spawn, seconds, number):
    node = spawn("mde_ros.depth_node")

    def catches_sigterm():
        with open(f"/proc/{node.pid}/status") as status:  # noqa: PTH123
            caught = next(line for line in status if line.startswith("SigCgt")).split()[1]
        return int(caught, 16) >> (signal.SIGTERM - 1) & 1

    rig.until(catches_sigterm)  # Before this, Python itself is starting.
    time.sleep(seconds)
    node.send_signal(number)
    node.send_signal(number)
    assert node.wait(30) == 0
    assert "Traceback" not in node.stderr.read()


def test_two_nodes_keep_to_their_namespaces(rig, executor, start_node, estimator):
    other = Rig(f"{rig.get_namespace()}_b", executor)
    start_node(fov_deg=80.0, steady=False)
    parameters = [Parameter("fov_deg", value=130.0), Parameter("steady", value=False)]
    executor.add_node(node := DepthNode(other.get_namespace(), parameter_overrides=parameters))
    node.autostart()
    other.stamp = 9000
    for each in (rig, other):
        each.listen("depth")
        each.start_camera()
    for each, degrees in ((rig, 80), (other, 130)):
        expected = estimator(RGB, FieldOfView(degrees)).depth
        np.testing.assert_array_equal(depth_pixels(each.stream_until("depth")[0]), expected)
        assert str(degrees) in values_of(each.diagnosis())["calibration"]
    assert all(depth.header.stamp.sec < 9000 for depth in rig.heard["depth"])


def test_a_zoom_is_refused_until_it_is_undone(rig, start_node, sequence_folder):
    picture = cv2.resize(cv2.imread(str(sequence_folder / "images/000002.jpg")), (150, 150))
    plain = np.pad(picture[..., ::-1], ((45, 45), (85, 85), (0, 0)))
    zoomed = cv2.warpAffine(plain, cv2.getRotationMatrix2D((159.5, 119.5), 0, 1.3), (320, 240))
    start_node()
    rig.listen("depth", "depth/status")
    rig.start_camera()
    first = image_message(Header(), plain)
    rig.stream_until("depth", "depth/status", info=rig.info_publisher(), message=first)
    frames = (plain, plain, zoomed, zoomed, plain)
    _, *statuses = (rig.exchange(image_message(Header(), rgb)) for rgb in frames)
    assert ["zoomed" in each.status[0].message for each in statuses] == [False, True, True, False]
    assert np.isnan(depth_pixels(rig.reply("depth", statuses[2].header))).all()


def test_text_beside_the_picture_changes_no_depth(rig, info):
    captioned = cv2.putText(RGB.copy(), "ID 7", (2, 20), 0, 0.45, (255, 255, 255))
    plain, texted = (
        depth_pixels(rig.stream_until("depth", message=image_message(Header(), rgb))[0])
        for rgb in (RGB, captioned)
    )
    np.testing.assert_array_equal(texted, plain)


def test_an_exact_time_consumer_gets_whole_sets_under_load(rig, info):
    rig.listen(*RECT)
    rig.stream_until(*RECT)
    first = rig.stamp + 1
    for _ in range(60):
        last = rig.send()
        rig.pause(0.005)
    rig.until(lambda: all(rig.reply(topic, last) for topic in RECT))
    images, depths, infos = (
        [each.header.stamp.sec for each in rig.heard[topic] if each.header.stamp.sec >= first]
        for topic in RECT
    )
    assert images == depths == infos == sorted(images)


def test_slow_sending_is_named(rig, info, monkeypatch):
    publish = LifecyclePublisher.publish
    monkeypatch.setattr(LifecyclePublisher, "publish", lambda *a: (time.sleep(0.1), publish(*a)))
    load = rig.create_timer(0.1, rig.send)
    rig.diagnosis("a subscriber may have frozen")
    load.cancel()
