"""The settings that decide whether large frames arrive, and who else can see them."""

import os
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path

from mde_core.doctor.finding import Finding
from mde_core.share import DDS_PROFILE, DDS_PROFILE_VARIABLES

SHARED_MEMORY = Path("/dev/shm")
SEGMENT, PROCESSES = 64 << 20, 4  # A camera, the node, a subscriber and a recorder.
RECEIVE_BUFFER, LEAST_BUFFER = Path("/proc/sys/net/core/rmem_max"), 16 << 20


def examine(middleware: str, distro: str | None) -> Iterator[Finding]:
    if "fastrtps" in middleware:
        yield _profile()
        yield _shared_memory()
    elif "cyclone" in middleware:
        yield _receive_buffer()
    yield _reach(distro)


def _profile() -> Finding:
    exports = " ".join(f"{name}={shlex.quote(str(DDS_PROFILE))}" for name in DDS_PROFILE_VARIABLES)
    fix = f"for the camera and subscribers: export {exports}"
    given = next(filter(None, map(os.environ.get, DDS_PROFILE_VARIABLES)), None)
    if given is None:
        return Finding("note", "DDS profile", "none: a camera may lose large frames", fix)
    if not Path(given).is_file():
        return Finding("FAULT", "DDS profile", f"{given} does not exist", fix)
    if b"<segment_size>" not in Path(given).read_bytes():
        return Finding("note", "DDS profile", f"{given} leaves the segment at 0.5 MB", fix)
    return Finding("ok", "DDS profile", given)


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


def _reach(distro: str | None) -> Finding:
    variable, local = "ROS_AUTOMATIC_DISCOVERY_RANGE", "LOCALHOST"
    if distro == "humble":
        variable, local = "ROS_LOCALHOST_ONLY", "1"
    # Unless it is enforced, a node that finds no keys runs unsecured.
    if [os.environ.get(f"ROS_SECURITY_{n}") for n in ("ENABLE", "STRATEGY")] == ["true", "Enforce"]:
        return Finding("ok", "DDS reach", "SROS 2 is enforced")
    peers = [name for name in ("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER") if os.environ.get(name)]
    if os.environ.get(variable) == local and not peers:
        return Finding("ok", "DDS reach", "this machine only")
    fix = "; ".join([f"export {variable}={local}", *(f"unset {name}" for name in peers)])
    return Finding("note", "DDS reach", "other machines can read the video", fix)
