"""Starts the depth node (docs/node.md)."""

import sys

from mde_core.extras import require_ros
from mde_core.program import report_errors
from mde_ros.signals import stop_event


def main() -> int:
    # The imports take a second, in which a signal must already end the node cleanly.
    stop = stop_event()

    def start() -> None:
        require_ros()
        from mde_ros.node import run

        run(stop)

    return report_errors("depth_node", start)


if __name__ == "__main__":
    sys.exit(main())
