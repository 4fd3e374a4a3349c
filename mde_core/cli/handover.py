"""Commands that need ROS hand the process over to `mde_ros`, so this package never loads it."""

import os
import sys
from typing import NoReturn

from mde_core.utils.extras import require_ros


def hand_over(module: str, words: list[str]) -> NoReturn:
    require_ros()
    sys.stdout.flush()
    os.execv(sys.executable, [sys.executable, "-m", module, *words])
