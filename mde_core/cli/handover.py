"""Commands that need ROS hand the process over to `mde_ros`, so this package never loads it."""

import os
import sys
from importlib.util import find_spec
from typing import NoReturn

from mde_core.errors import MdeError

HOW_TO_GET_ROS = "source ROS 2, or in the mde_ros folder run: pip install '.[ros]'"


def has_ros() -> bool:
    return find_spec("rclpy") is not None


def hand_over(module: str, words: list[str]) -> NoReturn:
    if not has_ros():
        raise MdeError(f"rclpy is not installed; {HOW_TO_GET_ROS}")
    sys.stdout.flush()
    os.execv(sys.executable, [sys.executable, "-m", module, *words])
