"""The settings that decide whether large frames arrive, and who else can see them."""

import os
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path

from mde_core.cli.doctor.findings import Finding
from mde_core.io.dds import localhost
from mde_core.io.dds.profile import is_loopback_only, network_transports
from mde_core.io.dds.segments import SHARED_MEMORY, dead_segments
from mde_core.utils.errors import InputError
from mde_core.utils.share import DDS_PROFILE, DDS_PROFILE_VARIABLES, LOOPBACK_PROFILE

SEGMENT, PROCESSES = 64 << 20, 4  # A camera, the node, a subscriber and a recorder.
RECEIVE_BUFFER, LEAST_BUFFER = Path("/proc/sys/net/core/rmem_max"), 16 << 20


def examine(middleware: str, distro: str | None) -> Iterator[Finding]:
    if localhost.is_fast_dds(middleware):
        yield _profile()
        yield _shared_memory()
        yield from _leftovers()
    elif "cyclone" in middleware:
        yield _receive_buffer()
    try:
        yield from _reach(middleware, distro)
    except InputError as error:
        yield Finding("FAULT", "DDS reach", f"unknown: {error}", "correct the profile")


def _profile() -> Finding:
    fix = f"for the camera and subscribers: export {_exports(DDS_PROFILE)}"
    given = localhost.users_profile()
    if given is None:
        return Finding("note", "DDS profile", "none: a camera may lose large frames", fix)
    if not given.is_file():
        return Finding("FAULT", "DDS profile", f"{given} does not exist", fix)
    if b"<segment_size>" not in given.read_bytes():
        return Finding("note", "DDS profile", f"{given} leaves the segment at 0.5 MB", fix)
    return Finding("ok", "DDS profile", str(given))


def _shared_memory() -> Finding:
    free = shutil.disk_usage(SHARED_MEMORY).free if SHARED_MEMORY.is_dir() else 0
    state = f"{free >> 20} MB free in {SHARED_MEMORY}"
    if free >= PROCESSES * SEGMENT:
        return Finding("ok", "shared memory", state)
    fix = "in Docker add --ipc=host or --shm-size=1g; after crashes run: fastdds shm clean"
    return Finding("FAULT", "shared memory", f"{state}, and each process takes 64", fix)


def _receive_buffer() -> Finding:
    size = int(RECEIVE_BUFFER.read_text()) if RECEIVE_BUFFER.is_file() else 0
    if size >= LEAST_BUFFER:
        return Finding("ok", "DDS buffer", f"{size >> 10} kB")
    fix = f"sudo sysctl -w net.core.rmem_max={SEGMENT}, and set Cyclone's SocketReceiveBufferSize"
    return Finding("note", "DDS buffer", f"{size >> 10} kB is less than a large frame", fix)


def _leftovers() -> Iterator[Finding]:
    if dead := dead_segments():
        state = f"{len(dead)} segments of dead processes in {SHARED_MEMORY} may hold frames"
        yield Finding("note", "leftovers", state, "start the node, or run: fastdds shm clean")


def _reach(middleware: str, distro: str | None) -> Iterator[Finding]:
    is_fast, is_humble = localhost.is_fast_dds(middleware), distro == "humble"
    is_dds = is_fast or "cyclone" in middleware
    setting = f"{localhost.LOCALHOST_ONLY}=1" if is_humble else f"{localhost.RANGE}=LOCALHOST"
    peers = localhost.remote_peer_variables()
    # Unless it is enforced, a node that finds no keys runs unsecured.
    security = [os.environ.get(f"ROS_SECURITY_{name}") for name in ("ENABLE", "STRATEGY")]
    if is_dds and security == ["true", "Enforce"]:
        yield Finding("ok", "DDS reach", "SROS 2 is enforced")
    elif (is_fast and localhost.is_confined()) or (is_dds and is_humble and _humble_stays(is_fast)):
        yield Finding("ok", "DDS reach", "this machine only")
    elif is_fast and localhost.asks_for_localhost() and not peers:
        yield Finding("ok", "DDS reach", "the node and the player: this machine only")
        state = "other programs, the camera's driver too, still listen on every interface"
        fix = f"for them: unset {localhost.LOCALHOST_ONLY}; export {localhost.RANGE}=SYSTEM_DEFAULT"
        yield Finding("note", "camera's reach", state, f"{fix} {_exports(LOOPBACK_PROFILE)}")
    else:
        settings = [setting] if is_fast else ["RMW_IMPLEMENTATION=rmw_fastrtps_cpp", setting]
        fix = "; ".join([f"export {' '.join(settings)}", *(f"unset {name}" for name in peers)])
        state = "other machines can" if is_fast else f"with {middleware}, other machines may"
        yield Finding("note", "DDS reach", f"{state} read the video", fix)


def _humble_stays(is_fast: bool) -> bool:
    """Humble's setting does bind to loopback, but the user's own configuration adds to it."""
    if os.environ.get(localhost.LOCALHOST_ONLY) != "1":
        return False
    if not is_fast:
        return not os.environ.get("CYCLONEDDS_URI")
    profile = localhost.users_profile()
    return profile is None or is_loopback_only(profile) or not network_transports(profile)


def _exports(profile: Path) -> str:
    return " ".join(f"{name}={shlex.quote(str(profile))}" for name in DDS_PROFILE_VARIABLES)
