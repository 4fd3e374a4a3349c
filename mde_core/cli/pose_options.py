"""The options that say where the camera's poses are, and settle what a pose log leaves open."""

import argparse
from dataclasses import fields, replace

from mde_core.io.messages.topics import TF
from mde_core.io.sources.source import ReaderOptions
from mde_core.io.trajectories.hand_eye_file import read_hand_eye
from mde_core.io.trajectories.options import LENGTH_UNITS, MATCHES, TIME_UNITS, PoseLogOptions
from mde_core.utils.errors import InputError


def add_pose_source(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("poses").add_argument
    add(
        "--poses",
        dest="tracked",
        metavar="LOG_OR_TOPIC",
        help="the scope's poses from a robot or a tracker",
    )
    add("--pose-frame", default="", metavar="FRAME", help="take this frame's poses from a bag's TF")
    add(
        "--world-frame",
        default="",
        metavar="FRAME",
        help="the TF frame that the patient lies still in (default: the tree's root)",
    )
    add_pose_log(parser)


def add_poses(parser: argparse.ArgumentParser) -> None:
    add_pose_source(parser)
    add = parser.add_argument_group("the camera against the poses").add_argument
    add(
        "--hand-eye",
        default="",
        metavar="FILE_OR_POSE",
        help="the optical frame in the poses' own: 'X Y Z QX QY QZ QW', or mde hand-eye's YAML",
    )
    add(
        "--video-delay",
        type=float,
        metavar="MS",
        help="how much later than the poses the frames are stamped (default: the YAML's, or 0)",
    )


def with_poses(wanted: ReaderOptions, args: argparse.Namespace) -> ReaderOptions:
    """Add the options of `add_pose_source`, or of `add_poses`."""
    poses = args.tracked or (TF if args.pose_frame else None)
    if args.world_frame and not args.pose_frame:
        raise InputError("--world-frame needs --pose-frame")
    if "hand_eye" in args:
        if not poses and (args.hand_eye or args.video_delay):
            raise InputError("--hand-eye and --video-delay need --poses or --pose-frame")
        wanted = replace(wanted, hand_eye=read_hand_eye(args.hand_eye, args.video_delay))
    return replace(wanted, poses=poses, pose_frame=args.pose_frame, world_frame=args.world_frame)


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
