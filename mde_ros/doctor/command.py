"""Check ROS, DDS settings, the GPU, TensorRT and the backends, and say how to fix each."""

import argparse
import os
import shlex
import shutil
import sys
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from mde_core.cli.doctor import backends
from mde_core.cli.doctor import command as core
from mde_core.cli.doctor.findings import Finding, missing, report, run_python
from mde_core.utils.errors import MdeError
from mde_core.utils.extras import how_to_get_ros
from mde_ros.doctor import dds

EXAMPLE = "mde doctor        # in a workspace: ros2 run mde_ros mde doctor"
INSTALLS = Path("/opt/ros")
BUILD = "in the workspace, with this Python: python -m colcon build && source install/setup.bash"
# Passes messages through ROS's compiled parts, and names the middleware. CameraInfo holds NumPy
# arrays, which is where another NumPy than ROS's own would fail.
ROUND_TRIP = """
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.serialization import deserialize_message, serialize_message
from rclpy.utilities import get_rmw_implementation_identifier
from sensor_msgs.msg import CameraInfo
from mde_ros.process import find_ros
find_ros()
for message in (CameraInfo(k=[1.0] * 9), DiagnosticArray()):
    if deserialize_message(serialize_message(message), type(message)) != message:
        raise SystemExit(f"a {type(message).__name__} changes in transit")
print(get_rmw_implementation_identifier())
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    core.add_arguments(parser)


def run(args: argparse.Namespace) -> None:
    report(chain(core.examine_packages(), examine_ros(), backends.examine()))


def examine_ros() -> Iterator[Finding]:
    """Check ROS 2, the workspace that the node is started from, and the DDS settings."""
    distro = os.environ.get("ROS_DISTRO")
    if missing("rclpy"):
        yield _no_rclpy(distro)
        return
    has_wheels = not missing("ros_wheels_bootstrapper")
    if distro and has_wheels:
        fix = "use a shell with no ROS 2 sourced, or an environment without [ros]"
        yield Finding("FAULT", "ROS 2", f"{distro} is sourced beside the PyPI builds of rclpy", fix)
        return
    try:
        middleware = run_python("-c", ROUND_TRIP)
    except MdeError as error:
        fix = "use ROS's own Python and NumPy, and run rosdep: see docs/install.md"
        yield Finding("FAULT", "ROS 2", f"it does not load: {error}", fix)
        return
    yield Finding("ok", "ROS 2", f"{distro or 'the PyPI builds'}, with {middleware}")
    yield _workspace()
    yield from dds.examine(middleware, distro)


def _no_rclpy(distro: str | None) -> Finding:
    if distro:
        fix = "make the environment with /usr/bin/python3 -m venv --system-site-packages"
        return Finding("FAULT", "ROS 2", f"{distro} is sourced, but Python finds no rclpy", fix)
    scripts = sorted(INSTALLS.glob("*/setup.bash"))
    fix = f"source {scripts[-1]}" if scripts else how_to_get_ros()
    return Finding("note", "ROS 2", "no rclpy: no node, and no play", fix)


def _workspace() -> Finding:
    if not shutil.which("ros2"):
        fix = "start the node with: python -m mde_ros.depth_node"
        return Finding("note", "ros2 launch", "there is no ros2 command", fix)
    prefixes = filter(None, os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep))
    scripts = (Path(prefix, "lib/mde_ros/depth_node") for prefix in prefixes)
    if (script := next(filter(Path.is_file, scripts), None)) is None:
        return Finding("note", "ros2 launch", "no sourced workspace has mde_ros", BUILD)
    # colcon writes its own interpreter there, whichever environment is active.
    python = Path(shlex.split(script.read_text().partition("\n")[0].removeprefix("#!"))[0])
    if python.name.startswith("python") and python.parent != Path(sys.executable).parent:
        state = f"the node would run on {python}, and not on this Python"
        return Finding("FAULT", "ros2 launch", state, f"remove build/ and install/; then {BUILD}")
    return Finding("ok", "ros2 launch", str(script))
