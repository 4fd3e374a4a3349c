import numpy as np
import pytest
import robots
from geometry_msgs.msg import Point, PoseWithCovarianceStamped, TransformStamped
from nav_msgs.msg import Odometry
from rclpy.qos import QoSProfile, ReliabilityPolicy
from ros_rig import values_of

from mde_core import DepthEstimator, MdeError
from mde_core.geometry.pose_buffer import HandEye, PoseBuffer
from mde_ros.pose_inputs import LATCHED, pose_input
from mde_ros.tf_message import tf_message_type

pytestmark = pytest.mark.slow


def test_a_node_that_is_to_use_poses_says_when_none_come(rig, start_node):
    start_node(scale_source="pose", fov_deg=100, steady=False, scale_factor=0.5)
    rig.listen("depth", "depth/status")
    rig.start_camera()
    _, status = rig.stream_until("depth", "depth/status")
    assert [values_of(status)[key] for key in ("scale", "scale_source")] == ["0.5", "model"]
    diagnosis = rig.diagnosis("no poses")
    assert "/pose" in diagnosis.status[0].message
    assert [values_of(diagnosis)[key] for key in ("steady", "scale_factor")] == ["false", "0.5"]


def test_the_pose_topic_takes_the_type_of_whoever_publishes_it(rig):
    buffer = PoseBuffer(HandEye())
    poses = pose_input(rig, buffer)
    poses.match()
    unreliable = QoSProfile(depth=5, reliability=ReliabilityPolicy.BEST_EFFORT)
    for seconds, kind in enumerate((Odometry, TransformStamped, PoseWithCovarianceStamped), 1):
        publisher = rig.create_publisher(kind, "pose", unreliable if kind is Odometry else 5)
        sent = robots.link(("room", "tip"), seconds, expected := robots.tip_in_patient(seconds))
        data = robots.serialised(robots.pose_message(kind.__name__, sent, start=0))

        def heard(publisher=publisher, data=data, seconds=seconds):
            poses.match()
            publisher.publish(data)
            return buffer.pose(seconds)

        np.testing.assert_allclose(rig.until(heard).matrix, expected, atol=1e-12)
        rig.destroy_publisher(publisher)
        rig.until(lambda: poses.match() or "nothing publishes" in poses.problem())
    rig.create_publisher(Point, "pose", 5)
    rig.until(lambda: "is a geometry_msgs/msg/Point, and not" in poses.problem())


@pytest.mark.usefixtures("_tf2_msgs")
def test_tf_gives_the_poses_and_names_its_frames_until_it_can(
    rig, start_node, tmp_path, monkeypatch
):
    given, estimate = [], DepthEstimator.__call__

    def spy(self, rgb, camera, tracking, seconds):
        given.append(tracking)
        return estimate(self, rgb, camera, tracking, seconds)

    monkeypatch.setattr(DepthEstimator, "__call__", spy)
    (file := tmp_path / "scope.yaml").write_text("hand_eye: 0 0 0.01 0 0 0 1\nvideo_delay_ms: 100")
    base, tip = (robots.serialised(robots.tf_message(each)) for each in robots.static_links())
    rig.create_publisher(tf_message_type(), "/tf_static", LATCHED).publish(base)
    start_node(pose_frame="/tip", world_frame="patient", hand_eye=str(file), fov_deg=100)
    rig.listen("depth", "depth/status")
    rig.start_camera()
    moving = rig.create_publisher(tf_message_type(), "/tf", 100)
    rig.until(moving.get_subscription_count)
    rig.stream_until("depth")
    start = (rig.stamp + 1) * 10**9 - 300_000_000  # The next frame comes at 0.3 s.
    moving.publish(robots.serialised(robots.tf_message(*robots.moving_links(0.4), start=start)))
    diagnosis = rig.diagnosis("TF has no frame tip; its frames are arm, base, patient, room, wrist")
    assert values_of(diagnosis)["scale_source"] == "pose"

    rig.create_publisher(tf_message_type(), "/tf_static", LATCHED).publish(tip)
    rig.diagnosis("no images")
    rig.until(lambda: "no poses" not in rig.diagnosis().status[0].message)
    rig.exchange()
    expected = robots.tip_in_patient(0.2) @ robots.rigid((0, 0, 0.01), (0, 0, 0))
    np.testing.assert_allclose(given[-1].pose, expected, atol=1e-6)
    assert "from arm to wrist is stale" in values_of(rig.exchange())["scale_note"]
    rig.diagnosis("the scale does not follow the poses")


@pytest.mark.skipif(bool(tf_message_type()), reason="this ROS 2 has tf2_msgs")
def test_tf_without_tf2_msgs_stops_the_start(start_node):
    with pytest.raises(MdeError, match="needs tf2_msgs"):
        start_node(pose_frame="tip")


@pytest.mark.parametrize(
    ("parameters", "problem"),
    [
        ({"world_frame": "room"}, "needs the parameter pose_frame"),
        ({"pose_frame": "tip", "world_frame": "ct", "ct": "ct.nii.gz"}, "own estimate"),
        ({"hand_eye": "missing.yaml"}, "missing.yaml"),
        ({"scale_factor": 0}, "scale factor must be"),
    ],
)
def test_settings_that_cannot_work_stop_the_start(start_node, parameters, problem):
    with pytest.raises(MdeError, match=problem):
        start_node(**parameters)
