"""The `mde` program: the commands of `mde_core`, and those that involve ROS.

Their modules import rclpy only when they run, so the help and all other commands need no ROS.
"""

import sys
from collections.abc import Sequence

from mde_core.cli import main as core

COMMANDS = core.COMMANDS | {
    "doctor": "mde_ros.doctor.command",
    "benchmark": "mde_ros.benchmark",
    "play": "mde_ros.player",
}


def main(argv: Sequence[str] | None = None) -> int:
    return core.main(argv, COMMANDS)


if __name__ == "__main__":
    sys.exit(main())
