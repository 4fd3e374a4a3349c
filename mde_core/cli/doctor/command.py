"""Check ROS, DDS settings, the GPU, TensorRT and the backends, and say how to fix each."""

import argparse

from mde_core.cli.doctor import backends, packages, ros
from mde_core.utils.errors import MdeError

EXAMPLE = "mde doctor        # in a workspace: ros2 run mde_ros mde doctor"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.description = f"{__doc__}\nIt changes nothing, and exits with 1 if something is broken."


def run(args: argparse.Namespace) -> None:
    broken = []
    for part in (packages, ros, backends):
        for finding in part.examine():
            print(finding, flush=True)
            broken += [finding.subject] * (finding.verdict == "FAULT")
    if broken:
        raise MdeError(f"broken: {', '.join(broken)}")
