"""The options that settle what a pose log leaves open."""

import argparse
from dataclasses import fields

from mde_core.io.trajectories.options import LENGTH_UNITS, MATCHES, TIME_UNITS, PoseLogOptions


def add_pose_log(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group(
        "pose logs", "These are needed only where the file leaves them open."
    ).add_argument
    add("--pose-unit", choices=LENGTH_UNITS, help="the unit of its positions")
    add("--pose-time-unit", choices=TIME_UNITS, help="the unit of its times")
    add("--pose-tool", metavar="NAME", help="the tool that holds the camera")
    add(
        "--pose-columns",
        metavar="NAMES",
        help="such as 'time - qw qx qy qz tx ty tz', where - skips a column",
    )
    add(
        "--pose-match",
        choices=MATCHES,
        help="time: the frames share its clock; start: it starts with the first frame; "
        "row: row i is frame i's",
    )


def pose_log_options(args: argparse.Namespace) -> PoseLogOptions:
    return PoseLogOptions(
        *(getattr(args, f"pose_{field.name}", None) for field in fields(PoseLogOptions))
    )
