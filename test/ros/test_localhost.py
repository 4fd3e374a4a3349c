"""With localhost asked for, the node's sockets are on loopback and its frames do not outlive it."""

import os
import stat

import pytest
from rclpy.utilities import get_rmw_implementation_identifier

from mde_core.io.dds.descriptors import exposed_sockets, open_files
from mde_core.io.dds.localhost import RANGE, is_fast_dds
from mde_core.io.dds.segments import own_segments
from mde_core.utils.errors import MdeError
from mde_core.utils.share import DDS_PROFILE_VARIABLES
from mde_ros import process

OWN_PROFILE = """<dds xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles"><profiles>
  <transport_descriptors><transport_descriptor>
    <transport_id>udp</transport_id><type>UDPv4</type>
  </transport_descriptor></transport_descriptors>
  <participant profile_name="mine" is_default_profile="true"><rtps>
    <userTransports><transport_id>udp</transport_id></userTransports>
  </rtps></participant>
</profiles></dds>"""


@pytest.fixture(autouse=True)
def _as_a_user_asks(rig, monkeypatch):
    if not is_fast_dds(get_rmw_implementation_identifier()):
        pytest.skip("only Fast DDS is held to loopback")
    monkeypatch.setenv(RANGE, "LOCALHOST")
    for name in DDS_PROFILE_VARIABLES:
        monkeypatch.delenv(name)


@pytest.mark.slow
@pytest.mark.parametrize("profile", [None, OWN_PROFILE], ids=["no profile", "own"])
def test_a_node_is_on_loopback_and_a_kill_leaves_no_frames(
    rig, spawn, monkeypatch, tmp_path, profile
):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    if profile:
        (tmp_path / "own.xml").write_text(profile)
        monkeypatch.setenv(DDS_PROFILE_VARIABLES[0], str(tmp_path / "own.xml"))
    node = spawn("mde_ros.depth_node", ros_args=["-p", "fov_deg:=100"])
    rig.listen("depth")
    rig.start_camera()
    rig.stream_until("depth")
    assert any(name.startswith("socket:") for name in open_files(node.pid))
    assert exposed_sockets(node.pid) == []
    (segment,) = own_segments(node.pid)
    assert stat.S_IMODE(segment.stat().st_mode) == 0o600
    assert segment.stat().st_size > 64 << 20
    node.kill()
    rig.until(lambda: not segment.exists())


def test_a_process_whose_profile_did_not_hold_sends_nothing(rig, monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))
    monkeypatch.setattr(process, "exposed_sockets", lambda: ["0.0.0.0:7400"])
    monkeypatch.setattr(process.segments, "guard_own_segments", lambda: None)
    process.prepare_process()
    with pytest.raises(MdeError, match="must stay on this machine"):
        process._keep_private(rig)
