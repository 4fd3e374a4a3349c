"""Starts the depth node (docs/node.md)."""

import argparse
import sys
from itertools import takewhile

from mde_core.utils.extras import require_ros
from mde_core.utils.program import report_errors, stop_event

USAGE = "%(prog)s [--ros-args -p model:=scope.onnx -p fov_deg:=100 -r image_raw:=/scope/image ...]"


def main() -> int:
    # The imports take a second, in which a signal must already end the node cleanly.
    stop = stop_event()

    def start() -> None:
        _check_arguments(sys.argv[1:])
        require_ros()
        from mde_ros.node import run

        run(stop)

    return report_errors("depth_node", start)


def _check_arguments(words: list[str]) -> None:
    """ROS would take `model:=mine.onnx` for a remapping, and run the bundled model."""
    parser = argparse.ArgumentParser("depth_node", USAGE, __doc__)
    own = list(takewhile(lambda word: word != "--ros-args", words))
    if stray := parser.parse_known_args(own)[1]:
        parser.error(f"{stray[0]} must follow --ros-args -p, or for a topic --ros-args -r")


if __name__ == "__main__":
    sys.exit(main())
