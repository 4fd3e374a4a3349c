import fcntl
import os
import socket
from xml.etree import ElementTree

import pytest

from mde_core import MdeError
from mde_core.io.dds import localhost, segments
from mde_core.io.dds.descriptors import exposed_sockets
from mde_core.io.dds.profile import is_loopback_only, on_loopback
from mde_core.utils.share import DDS_PROFILE, LOOPBACK_PROFILE


def test_only_sockets_beyond_loopback_count_as_exposed():
    with (
        socket.socket(type=socket.SOCK_DGRAM) as near,
        socket.socket(type=socket.SOCK_DGRAM) as any_,
    ):
        before = set(exposed_sockets())
        near.bind(("127.0.0.1", 0))
        any_.bind(("", 0))
        assert set(exposed_sockets()) - before == {f"0.0.0.0:{any_.getsockname()[1]}"}


@pytest.mark.parametrize(
    "text",
    [
        DDS_PROFILE.read_text().replace("67108864", "1234567"),
        LOOPBACK_PROFILE.read_text()
        .replace("67108864", "1234567")
        .replace("127.0.0.1", "10.0.0.1"),
        "\ufeff<dds><profiles><data_writer profile_name='1234567'/></profiles></dds>",
    ],
    ids=["large frames", "another interface", "no participant"],
)
def test_a_users_profile_keeps_its_settings_on_loopback(tmp_path, text):
    (path := tmp_path / "own.xml").write_text(text)
    assert not is_loopback_only(path)
    path.write_bytes(on_loopback(path))
    assert is_loopback_only(path)
    assert "1234567" in path.read_text()
    root = ElementTree.parse(path)
    assert {each.text for each in root.iter("address")} == {"127.0.0.1"}
    ids = [each.text for each in root.iterfind(".//transport_descriptor/transport_id")]
    assert len(ids) == len(set(ids))


def test_an_unreadable_profile_is_named(tmp_path):
    (tmp_path / "own.xml").write_text("<profiles>")
    with pytest.raises(MdeError, match=r"own\.xml: not valid XML"):
        on_loopback(tmp_path / "own.xml")


@pytest.mark.parametrize(
    "settings",
    [
        {localhost.RANGE: "LOCALHOST"},
        {localhost.RANGE: "localhost", "ROS_STATIC_PEERS": "127.0.0.1;localhost"},
        {localhost.LOCALHOST_ONLY: "1", localhost.RANGE: "SUBNET", "ROS_STATIC_PEERS": "robot"},
    ],
)
def test_each_way_to_ask_for_localhost(monkeypatch, settings):
    monkeypatch.setattr(os, "environ", dict(settings))
    assert localhost.needs_confining()
    localhost.confine()
    assert localhost.is_confined()
    assert not localhost.needs_confining()
    os.environ["FASTRTPS_DEFAULT_PROFILES_FILE"] = str(DDS_PROFILE)
    assert localhost.needs_confining()


def test_only_dead_segments_are_removed(monkeypatch, tmp_path):
    monkeypatch.setattr(segments, "SHARED_MEMORY", tmp_path)
    dead, live, other = f"fastrtps_{'a' * 16}", f"fastdds_{'b' * 16}", "faster_program"
    for name in (dead, live, other):
        for path in (tmp_path / name, tmp_path / f"{name}_el"):
            path.touch()
            os.utime(path, (0, 0))
    with (tmp_path / f"{live}_el").open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        segments.remove_dead_segments()
    assert {path.name for path in tmp_path.iterdir()} == {live, f"{live}_el", other, f"{other}_el"}
