import time

import numpy as np
import pytest
from factories import border_mask
from rclpy.qos import DurabilityPolicy
from ros_rig import CAMERA, RGB, camera_info_message, values_of
from std_msgs.msg import Header

from mde_core import Camera, DepthEstimator, MdeError
from mde_core.io.messages.images import decode_camera_info
from mde_core.view.model_view import ModelView
from mde_ros.messages import depth_pixels

SCOPE = ModelView(CAMERA, border_mask("circle", 320, 240), 56, "square_crop").optics


@pytest.mark.slow
def test_an_imported_model_gives_depth_at_once_and_points_once_calibrated(
    rig, start_node, vit_file
):
    start_node(model=str(vit_file()))
    rig.listen("depth", "depth/camera_info", "points")
    rig.start_camera()
    depth, info = rig.stream_until("depth", "depth/camera_info")
    expected = DepthEstimator.load(vit_file())(RGB).depth
    np.testing.assert_allclose(depth_pixels(depth), expected, rtol=1e-5)
    assert (info.width, any(info.k)) == (320, False)
    rig.until(lambda: rig.send() and "no points" in rig.diagnosis().status[0].message)
    assert not rig.heard["points"]
    _, info = rig.stream_until("points", "depth/camera_info", info=rig.info_publisher())
    assert decode_camera_info(info) == CAMERA


@pytest.mark.slow
def test_a_model_tied_to_a_scope_gives_points_with_no_calibration(rig, start_node, vit_file):
    start_node(model=str(vit_file(scope=SCOPE)))
    rig.listen("points", "depth/camera_info")
    rig.start_camera()
    _, info = rig.stream_until("points", "depth/camera_info")
    np.testing.assert_allclose(decode_camera_info(info).matrix, CAMERA.matrix, rtol=0.02)


def test_another_scope_gets_no_depth_even_before_its_calibration_comes(rig, start_node, vit_file):
    info = rig.info_publisher()
    start_node(model=str(vit_file(scope=SCOPE)))
    rig.listen("depth", "depth/status")
    rig.start_camera()
    assert values_of(rig.stream_until("depth/status")[0])["outcome"] == "dropped"

    def refusal():
        (status,) = rig.stream_until(
            "depth/status", info=info, camera=Camera(320, 240, 90, 90, 160, 120)
        )
        return "not the scope" in status.status[0].message

    rig.until(refusal)
    assert not rig.heard["depth"]


@pytest.mark.slow
@pytest.mark.parametrize(("uncalibrated", "outcome"), [(True, "answered"), (False, "dropped")])
def test_an_unreadable_calibration_is_no_missing_one(
    rig, start_node, vit_file, uncalibrated, outcome
):
    info = camera_info_message(Header(), CAMERA)
    info.distortion_model, info.k = "plumb_bob", info.k * (not uncalibrated)
    rig.info_publisher(durability=DurabilityPolicy.TRANSIENT_LOCAL).publish(info)
    start_node(model=str(vit_file(scope=SCOPE)))
    rig.listen("depth/status")
    rig.start_camera()
    rig.stream_until("depth/status")
    past_the_wait = time.monotonic() + 2
    rig.until(lambda: time.monotonic() > past_the_wait)
    assert values_of(rig.exchange())["outcome"] == outcome


def test_room_scale_weights_are_refused(start_node, vit_file):
    with pytest.raises(MdeError, match="room-scale"):
        start_node(model=str(vit_file(max_depth=20.0)))
