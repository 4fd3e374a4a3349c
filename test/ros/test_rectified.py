import numpy as np
import pytest
from ros_rig import CAMERA, camera_info_message
from std_msgs.msg import Header

from mde_core import Camera

K = [200.0, 0, 159.5, 0, 200.0, 119.5, 0, 0, 1]
P = [150.0, 0, 159.5, 0, 0, 150.0, 119.5, 0, 0, 0, 1, 0]


@pytest.mark.parametrize(("topic", "focal"), [("image_rect_color", 150), ("image_color", 200)])
def test_a_rectified_topic_has_the_lens_of_p(rig, start_node, topic, focal):
    raw = Camera.from_ros(CAMERA.width, CAMERA.height, K, "plumb_bob", [-0.05, 0, 0, 0, 0])
    info = camera_info_message(Header(), raw)
    info.p = np.array(P)
    start_node(remap=f"image_raw:={topic}")
    rig.listen("depth/camera_info")
    rig.start_camera(topic=topic)
    publisher = rig.info_publisher()
    rig.create_timer(0.05, lambda: publisher.publish(info))
    (used,) = rig.stream_until("depth/camera_info")
    assert (used.k[0], any(used.d)) == (focal, focal == 200)
