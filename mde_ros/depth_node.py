"""Starts the depth node (docs/node.md)."""

import sys

from mde_ros.signals import stop_event


def main() -> int:
    # The imports take a second, in which a signal must already end the node cleanly.
    stop = stop_event()
    from mde_core.cli.reporting import report_errors
    from mde_ros.node import run

    return report_errors("depth_node", lambda: run(stop))


if __name__ == "__main__":
    sys.exit(main())
