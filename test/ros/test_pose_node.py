import pytest
from ros_rig import values_of

pytestmark = pytest.mark.slow


def test_a_node_that_is_to_use_poses_says_when_none_come(rig, start_node):
    start_node(scale_source="pose", fov_deg=100)
    rig.listen("depth/status")
    rig.start_camera()
    (status,) = rig.stream_until("depth/status")
    assert [values_of(status)[key] for key in ("scale", "scale_source")] == ["1.0", "model"]
    assert "/pose" in rig.diagnosis("no poses").status[0].message
