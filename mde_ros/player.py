"""Publish images, a video or a bag on ROS 2, as a camera would."""

import argparse
import sys

from mde_core.cli import options
from mde_core.io.messages.fields import DEFAULT_FRAME_ID
from mde_core.utils.extras import require_ros
from mde_core.utils.program import report_errors

EXAMPLE = "mde play video.mp4 --camera camera.yaml --loop"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_input(parser)
    options.add_calibration(parser)
    options.add_framing(parser)
    options.add_transport(parser)
    options.add_topics(parser, truth=True)
    add = parser.add_argument
    add(
        "--rate",
        type=options.between(0.1, 1000.0),
        metavar="HZ",
        help="default: the video's or the bag's, or 30",
    )
    add("--loop", action="store_true", help="start again at the end")
    add("--namespace", default="endoscope", help="default: %(default)s")
    add("--frame-id", help=f"default: the bag's, or {DEFAULT_FRAME_ID}")
    add("--restamp", action="store_true", help="stamp a bag's frames with the present time")


def run(args: argparse.Namespace) -> None:
    require_ros()
    from mde_ros.player_node import play

    play(args)


def main() -> int:
    """The `player` program, which is `mde play` that also takes `--ros-args`."""

    def start() -> None:
        require_ros()
        from rclpy.utilities import remove_ros_args

        parser = argparse.ArgumentParser("player", description=__doc__)
        add_arguments(parser)
        run(parser.parse_args(remove_ros_args()[1:]))

    return report_errors("player", start)


if __name__ == "__main__":
    sys.exit(main())
