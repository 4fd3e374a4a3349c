from pathlib import Path

import numpy as np
import pytest
import yaml
from diagnostic_msgs.msg import DiagnosticStatus
from factories import bordered_frame, make_camera
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState, GetState
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from rclpy.qos import DurabilityPolicy, ReliabilityPolicy
from ros_rig import CAMERA, RGB, camera_info_message, image_message, values_of
from sensor_msgs.msg import CameraInfo, CompressedImage
from std_msgs.msg import Header

from mde_core import FieldOfView, MdeError
from mde_core.io.messages.images import decode_camera_info
from mde_core.runtime.openvino_backend import OpenVinoBackend
from mde_core.utils.files.images import decode_rgb, encode_image
from mde_ros import outputs
from mde_ros.messages import depth_pixels
from mde_ros.parameters import Settings

CONFIG = Path(__file__).parents[2] / "config"


@pytest.fixture
def running(rig, start_node):
    """A node that has answered a first frame."""
    node = start_node(fov_deg=100)
    rig.listen("depth", "depth/status")
    rig.start_camera()
    rig.stream_until("depth", "depth/status")
    return node


def set_parameter(rig, name, value):
    message = Parameter(name, value=value).to_parameter_msg()
    return rig.call(SetParameters, "set_parameters", parameters=[message]).results[0]


@pytest.mark.slow
def test_every_output_carries_the_frames_header_and_the_offline_result(rig, start_node, estimator):
    start_node(steady=False)
    rig.listen(*outputs.TOPICS)
    rig.start_camera()
    replies = rig.stream_until(*outputs.TOPICS, info=rig.info_publisher())
    got = dict(zip(outputs.TOPICS, replies, strict=True))
    assert {message.header.frame_id for message in replies} == {"scope"}

    depth = depth_pixels(got["depth"])
    assert (got["depth"].encoding, got["depth"].step) == ("32FC1", 4 * 320)
    np.testing.assert_array_equal(depth, estimator(RGB, CAMERA).depth)
    assert decode_camera_info(got["depth/camera_info"]) == CAMERA
    assert list(got["depth/camera_info"].r) == [1, 0, 0, 0, 1, 0, 0, 0, 1]
    assert values_of(got["depth/status"])["scale_source"] == "model"
    assert got["depth/preview"].encoding == "rgb8"

    cloud = got["points"]
    names = ["x", "y", "z", "rgb", "deviation", "instrument"]
    assert [(f.name, f.offset) for f in cloud.fields] == [(n, 4 * i) for i, n in enumerate(names)]
    xyz = np.frombuffer(cloud.data, np.float32).reshape(cloud.height, cloud.width, 6)[..., :3]
    kept = np.isfinite(xyz[..., 2])
    assert kept.sum() > 0.8 * np.isfinite(depth).sum()
    np.testing.assert_allclose(xyz[kept][:, 2], depth[kept], rtol=1e-5)
    np.testing.assert_allclose(CAMERA.project(xyz[kept]), np.argwhere(kept)[:, ::-1], atol=0.01)

    rect = [got[f"rect/{name}"] for name in ("image", "depth", "camera_info")]
    assert len({(message.width, message.height) for message in rect}) == 1
    assert not any(rect[2].d)


def test_an_output_with_no_subscriber_is_not_computed(running, rig, monkeypatch):
    monkeypatch.setattr("mde_core.pipeline.outputs.topics.point_cloud", None)
    assert values_of(rig.exchange())["outcome"] == "answered"
    rig.listen("points")
    rig.until(lambda: values_of(rig.exchange())["outcome"] == "failed")


def test_a_camera_may_come_back_with_another_qos_and_size(running, rig):
    for reliability, width in (
        (ReliabilityPolicy.BEST_EFFORT, 400),
        (ReliabilityPolicy.RELIABLE, 200),
    ):
        rig.start_camera(reliability=reliability)
        frame = image_message(Header(), bordered_frame("octagon", width, 160)[0])
        assert rig.stream_until("depth", message=frame)[0].width == width


def test_compressed_frames_follow_a_remapped_topic(rig, start_node, estimator):
    start_node(remap="image_raw:=scope/image", fov_deg=100.0, steady=False)
    rig.listen("depth")
    rig.start_camera(CompressedImage, "scope/image/compressed")
    jpeg = encode_image(RGB, ".jpg")
    (depth,) = rig.stream_until("depth", message=CompressedImage(format="jpeg", data=jpeg))
    expected = estimator(decode_rgb(jpeg), FieldOfView(100)).depth
    np.testing.assert_array_equal(depth_pixels(depth), expected)


def test_a_latched_calibration_from_before_the_start_is_heard(rig, start_node):
    latched = rig.info_publisher(durability=DurabilityPolicy.TRANSIENT_LOCAL)
    latched.publish(camera_info_message(Header(), CAMERA.resized(640, 480)))
    start_node()
    rig.listen("depth/camera_info")
    rig.start_camera()
    assert decode_camera_info(rig.stream_until("depth/camera_info")[0]) == CAMERA


def test_a_calibration_file_wins_over_the_topic(rig, start_node, tmp_path):
    make_camera("plumb_bob").to_yaml(tmp_path / "camera.yaml")
    start_node(camera_file=str(tmp_path / "camera.yaml"))
    rig.listen("depth/camera_info")
    rig.start_camera()
    (info,) = rig.stream_until("depth/camera_info", info=rig.info_publisher())
    assert decode_camera_info(info) == make_camera("plumb_bob")


@pytest.mark.slow
def test_missing_inputs_are_named_and_nothing_is_guessed(rig, start_node):
    start_node()
    rig.listen("depth", "depth/status")
    status = rig.diagnosis("nothing publishes").status[0]
    assert status.level == DiagnosticStatus.WARN
    assert "image_raw" in status.message
    assert "fov_deg" in status.message
    rig.start_camera()
    assert "no calibration" in rig.stream_until("depth/status")[0].status[0].message
    assert not rig.heard["depth"]

    info = rig.info_publisher()
    rig.stream_until("depth", info=info)
    info.publish(CameraInfo(width=320, height=240))
    rig.diagnosis("uncalibrated")
    assert values_of(rig.exchange())["outcome"] == "dropped"


def test_bad_frames_are_dropped_and_counted(running, rig):
    faults = {"step": 0, "encoding": "32FC1", "height": 999}
    for name, value in faults.items():
        frame = image_message(Header(), RGB)
        setattr(frame, name, value)
        status = rig.exchange(frame)
        assert values_of(status)["outcome"] == "dropped"
        assert rig.reply("depth", status.header) is None
    assert values_of(rig.exchange())["outcome"] == "answered"
    assert values_of(rig.diagnosis())["frames_dropped"] == "3"


def test_a_black_frame_is_refused_with_nan(running, rig):
    depth, status = rig.stream_until(
        "depth", "depth/status", message=image_message(Header(), RGB * 0)
    )
    assert np.isnan(depth_pixels(depth)).all()
    assert values_of(status)["outcome"] == "refused"


def test_a_failing_model_is_an_error_and_the_node_recovers(running, rig, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(OpenVinoBackend, "__call__", lambda *_: [np.full((128, 128), np.nan)])
        status = rig.exchange()
        assert status.status[0].level == DiagnosticStatus.ERROR
        assert rig.reply("depth", status.header) is None
    assert values_of(rig.exchange())["outcome"] == "answered"


def test_the_newest_frame_of_a_burst_is_answered(running, rig):
    last = [rig.send() for _ in range(30)][-1]
    assert rig.until(lambda: rig.reply("depth", last)).header == last


def test_live_parameters_apply_and_others_are_rejected(running, rig):
    assert set_parameter(rig, "invalid_as_zero", True).successful
    assert set_parameter(rig, "frame_id", "tip").successful
    (depth,) = rig.stream_until("depth")
    assert depth.header.frame_id == "tip"
    assert depth_pixels(depth)[0, 0] == 0
    assert np.isfinite(depth_pixels(depth)).all()
    assert set_parameter(rig, "invalid_as_zero", False).successful
    assert np.isnan(depth_pixels(rig.stream_until("depth")[0])[0, 0])
    assert "clean up first" in set_parameter(rig, "fov_deg", 90.0).reason
    assert "from 32 to 4096" in set_parameter(rig, "points_max_side", 0).reason
    assert "of type bool" in set_parameter(rig, "invalid_as_zero", "yes").reason


def test_no_depth_is_left_over_where_the_picture_has_shrunk(running, rig):
    for border in ("none", "circle"):
        frame = image_message(Header(), bordered_frame(border, 320, 240)[0])
        corner = depth_pixels(rig.stream_until("depth", message=frame)[0])[0, 0]
        assert np.isnan(corner) == (border == "circle")


@pytest.mark.slow
def test_a_lifecycle_manager_can_drive_and_reconfigure_it(rig, start_node):
    def change(*transitions):
        for transition in transitions:
            assert rig.call(
                ChangeState, "change_state", transition=Transition(id=transition)
            ).success
        return rig.call(GetState, "get_state").current_state.label

    start_node(autostart=False)
    rig.listen("depth/camera_info")
    assert change() == "unconfigured"
    for degrees in (80, 120):
        assert not set_parameter(rig, "fov_deg", 500).successful
        assert set_parameter(rig, "fov_deg", degrees).successful
        assert change(Transition.TRANSITION_CONFIGURE, Transition.TRANSITION_ACTIVATE) == "active"
        rig.start_camera()
        (info,) = rig.stream_until("depth/camera_info")
        assert info.k[0] == pytest.approx(228 / np.radians(degrees), rel=0.01)
        assert change(Transition.TRANSITION_DEACTIVATE) == "inactive"
        rig.until(lambda: rig.count_subscribers(f"{rig.get_namespace()}/image_raw") == 0)
        assert change(Transition.TRANSITION_CLEANUP) == "unconfigured"


@pytest.mark.slow
def test_diagnostics_go_on_while_sim_time_stands_still(rig, start_node):
    start_node(use_sim_time=True)
    values = values_of(rig.diagnosis("no images"))  # A slow start sends others first.
    assert (values["state"], values["model"], values["backend"]) == ("active", "airway", "openvino")


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"model": "missing.onnx"}, "no such model"),
        ({"image_transport": "theora"}, "auto or raw or compressed"),
        ({"fov_deg": 90.0, "camera_file": "a.yaml"}, "not both"),
        ({"crop": "round"}, "x,y,width,height"),
    ],
)
def test_bad_parameters_stop_the_start(start_node, parameters, cause):
    with pytest.raises(MdeError, match=cause):
        start_node(**parameters)


def test_the_shipped_parameter_files_match_the_node():
    def read(name):
        return yaml.safe_load((CONFIG / name).read_text())["/**"]["ros__parameters"]

    assert read("depth.yaml") == vars(Settings())
    assert Settings(**read("slam.yaml")).invalid_as_zero


@pytest.mark.slow
def test_another_camera_does_not_inherit_the_calibration(rig, start_node):
    start_node()
    rig.listen("depth")
    rig.start_camera()
    info = rig.info_publisher()
    rig.stream_until("depth", info=info)
    rig.diagnosis()
    rig.destroy_publisher(info)
    rig.start_camera()
    assert "fov_deg" in rig.diagnosis("the camera changed").status[0].message


def test_output_goes_on_when_stamps_jump_back(running, rig):
    rig.stamp = 5
    assert rig.stream_until("depth")[0].header.stamp.sec < 100
