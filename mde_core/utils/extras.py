"""Turns a missing dependency into the command that installs it."""

import os
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from mde_core.utils.errors import MdeError
from mde_core.utils.share import shared_file

NUMPY_1_DISTROS = ("humble", "jazzy", "kilted")


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise MdeError(f"{error.name} is not installed; {how_to_install(extra)}") from error


def has_ros() -> bool:
    return find_spec("rclpy") is not None


def require_ros() -> None:
    if not has_ros():
        raise MdeError(f"rclpy is not installed; {how_to_get_ros()}")


def how_to_install(extra: str) -> str:
    return f"in the mde_ros folder run: pip install '.[{extra}]'{_numpy_pin()}"


def how_to_get_ros() -> str:
    return f"source ROS 2, or {how_to_install('ros')}"


def how_to_complete_base() -> str:
    """colcon installs no dependencies."""
    if sys.prefix == sys.base_prefix:
        return (
            f"this is the system's Python ({sys.executable}); make the environment of "
            "docs/install.md, and build in it with: python -m colcon build"
        )
    words = [sys.executable, "-m", "pip", "install", "-r", str(shared_file("requirements.txt"))]
    return f"run rosdep, and then: {shlex.join(words)}{_numpy_pin()}"


def _numpy_pin() -> str:
    return " 'numpy<2'" if os.environ.get("ROS_DISTRO") in NUMPY_1_DISTROS else ""
