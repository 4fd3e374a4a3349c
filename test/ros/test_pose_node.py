import numpy as np
import pytest
from builtin_interfaces.msg import Time
from geometry_msgs.msg import PoseStamped
from rclpy.qos import qos_profile_sensor_data
from ros_rig import RGB, image_message, values_of
from std_msgs.msg import Header

from mde_core.io.messages import fields
from mde_core.io.sources import source
from mde_core.io.sources.factory import open_input
from mde_core.io.trajectories.poses import read_poses
from mde_ros.messages import depth_pixels, to_message


def test_a_node_that_is_to_use_poses_says_when_none_come(rig, start_node):
    start_node(scale_source="pose", fov_deg=100)
    rig.listen("depth/status")
    rig.start_camera()
    (status,) = rig.stream_until("depth/status")
    assert [values_of(status)[key] for key in ("scale", "scale_source")] == ["1.0", "model"]
    assert "/pose" in rig.diagnosis("no poses").status[0].message


def test_live_poses_give_the_depth_that_predict_gives(
    rig, start_node, flight_folder, mde, tmp_path
):
    assert mde("predict", flight_folder, "--poses", "poses.txt", "--out", tmp_path) is None
    robot = rig.create_publisher(PoseStamped, "pose", qos_profile_sensor_data)
    node = start_node(scale_source="pose", camera_file=str(flight_folder / "camera.yaml"))
    rig.listen("depth", "depth/status")
    rig.start_camera()
    rig.stream_until("depth", "depth/status", message=image_message(Header(), RGB[:192, :192]))
    poses = read_poses(flight_folder / "poses.txt")
    for index, item in enumerate(list(open_input(flight_folder))[:25]):
        seconds = poses.times[index]
        place = poses[index]
        pose = to_message(Header(), fields.pose(place, source.Header.at(seconds)))
        rig.until(
            lambda pose=pose, at=seconds: (
                robot.publish(pose) or node._inputs._pose_buffer.reaches(at - 1e-6)
            )
        )
        header = Header(stamp=Time(nanosec=pose.header.stamp.nanosec))
        rig.replay(image_message(header, item.rgb))
        status = rig.until(lambda header=header: rig.reply("depth/status", header))
    assert values_of(status)["scale_source"] == "pose"
    assert float(values_of(status)["scale"]) != pytest.approx(1, abs=0.01)
    live = depth_pixels(rig.until(lambda: rig.reply("depth", header)))
    np.testing.assert_allclose(live, np.load(tmp_path / "depth/000024.npy"), rtol=1e-3)
