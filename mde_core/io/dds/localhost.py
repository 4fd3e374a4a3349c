"""Keeps a process on this machine when the user asks for localhost.

ROS's LOCALHOST only limits whom a process calls. It still listens on every interface, and answers
any host that names it as a peer. So it is replaced by a profile whose sockets are on loopback.
"""

import atexit
import os
import re
import tempfile
from pathlib import Path

from mde_core.io.dds.profile import is_loopback_only, on_loopback
from mde_core.utils.share import DDS_PROFILE_VARIABLES, LOOPBACK_PROFILE

RANGE, LOCALHOST_ONLY = "ROS_AUTOMATIC_DISCOVERY_RANGE", "ROS_LOCALHOST_ONLY"
INHERITED = "MDE_ROS_LOCALHOST"  # Set where LOCALHOST has been replaced.
PEER_VARIABLES = ("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER", "ROS2_EASY_MODE")
LOCAL_PEER = re.compile(r"((UDPv4:)?\[?(localhost|127\.0\.0\.1)\]?(:\d+)?)?", re.IGNORECASE)
# Fast DDS reads these from the working folder, unless it is told to skip them.
FOLDER_PROFILES = ("DEFAULT_FASTRTPS_PROFILES.xml", "DEFAULT_FASTDDS_PROFILES.xml")
SKIP_FOLDER_PROFILE = "SKIP_DEFAULT_XML_FILE"


def is_fast_dds(middleware: str) -> bool:
    return "fastrtps" in middleware or "fastdds" in middleware


def asks_for_localhost() -> bool:
    # ROS takes a value that it does not know for LOCALHOST.
    other_ranges = ("", "SUBNET", "SYSTEM_DEFAULT", "OFF")
    return os.environ.get(LOCALHOST_ONLY) == "1" or os.environ.get(RANGE, "") not in other_ranges


def remote_peer_variables() -> list[str]:
    """The variables by which the user has named another machine, which must then be reachable."""
    if os.environ.get(LOCALHOST_ONLY) == "1":  # It overrules them in ROS too.
        return []
    return [
        name
        for name in PEER_VARIABLES
        if not all(LOCAL_PEER.fullmatch(each.strip()) for each in os.getenv(name, "").split(";"))
    ]


def needs_confining() -> bool:
    """Also in a confined process's child that has been given another profile."""
    if asks_for_localhost():
        return not remote_peer_variables()
    is_heir = INHERITED in os.environ and os.environ.get(RANGE) == "SYSTEM_DEFAULT"
    return is_heir and not is_confined()


def users_profile() -> Path | None:
    given = next(filter(None, map(os.environ.get, DDS_PROFILE_VARIABLES)), None)
    return Path(given) if given else None


def is_confined() -> bool:
    """Whether any Fast DDS process that starts with this environment is on loopback only."""
    has_version_3 = os.environ.get("ROS_DISTRO", "jazzy") > "jazzy"
    profile = Path(os.environ.get(DDS_PROFILE_VARIABLES[has_version_3], ""))
    return not asks_for_localhost() and profile.is_file() and is_loopback_only(profile)


def confine() -> None:
    """Set the environment so that Fast DDS opens sockets on loopback only."""
    profile = users_profile()
    if profile is None and os.environ.get(SKIP_FOLDER_PROFILE) != "1":
        profile = next(filter(Path.is_file, map(Path, FOLDER_PROFILES)), None)
        os.environ[SKIP_FOLDER_PROFILE] = "1"
    if profile is None or profile == LOOPBACK_PROFILE:
        profile = LOOPBACK_PROFILE.resolve(strict=True)  # Without it, nothing would hold.
    else:
        revised = on_loopback(profile)
        with tempfile.NamedTemporaryFile(prefix="mde_dds_", suffix=".xml", delete=False) as file:
            file.write(revised)
        profile = Path(file.name)
        atexit.register(profile.unlink, missing_ok=True)
    os.environ.update(dict.fromkeys(DDS_PROFILE_VARIABLES, str(profile)))
    os.environ.update({RANGE: "SYSTEM_DEFAULT", INHERITED: "1"})
    os.environ.pop(LOCALHOST_ONLY, None)
