"""Commands that need ROS hand the process over to `mde_ros`, so this package never loads it."""

import os
import sys
from importlib.util import find_spec
from typing import NoReturn

from mde_core.errors import MdeError
from mde_core.extras import how_to_get_ros


def has_ros() -> bool:
    return find_spec("rclpy") is not None


def require_ros() -> None:
    if not has_ros():
        raise MdeError(f"rclpy is not installed; {how_to_get_ros()}")


def hand_over(module: str, words: list[str]) -> NoReturn:
    require_ros()
    sys.stdout.flush()
    os.execv(sys.executable, [sys.executable, "-m", module, *words])
