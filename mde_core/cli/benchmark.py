"""Measure latency and throughput on this machine, in Python and through the node."""

import argparse
import itertools
import os
import time

import numpy as np

from mde_core.arrays import Array
from mde_core.camera import Calibration, FieldOfView
from mde_core.cli import options
from mde_core.cli.handover import HOW_TO_GET_ROS, hand_over, has_ros
from mde_core.estimator import DepthEstimator
from mde_core.model.card import ModelCard
from mde_core.runtime.pattern import tube_pattern
from mde_core.view import around_square

DEGREES = 110.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    options.add_transport(parser)
    add = parser.add_argument
    add(
        "--size",
        type=options.frame_size,
        default=(1920, 1080),
        metavar="WxH",
        help="default: 1920x1080",
    )
    add(
        "--border", choices=("none", "round"), default="none", help="default: none, the slower case"
    )
    add("--rate", type=options.between(1.0, 1000.0), default=30.0, metavar="HZ", help="default: 30")
    add(
        "--seconds",
        type=options.between(1.0, 3600.0),
        default=10.0,
        help="for the node; default: 10",
    )
    add("--no-node", action="store_true", help="measure the Python API only")


def frames(args: argparse.Namespace) -> list[Array]:
    width, height = args.size
    return [tube_pattern(width, height, phase, args.border == "round") for phase in range(6)]


def served_camera(card: ModelCard, width: int, height: int) -> Calibration:
    if card.scope:
        return around_square(card.scope.camera, np.ones((height, width), bool))
    narrowest, widest = card.fov_deg
    return FieldOfView(DEGREES if narrowest < DEGREES < widest else (narrowest + widest) / 2)


def run(args: argparse.Namespace) -> None:
    estimator = DepthEstimator.load(args.model, args.backend)
    cores = len(os.sched_getaffinity(0))
    model = f"model {estimator.card.name} on {estimator.backend.name}"
    print(f"{args.size[0]}x{args.size[1]}, {model}, {cores} cores")
    times = _time_frames(estimator, frames(args), min(args.seconds, 3.0))
    median, slow = np.percentile(times, [50, 95]) * 1e3
    print(
        f"Python, from a uint8 frame to full-size depth:\n  {1 / np.mean(times):.0f} frames/s, "
        f"{median:.1f} ms median, {slow:.1f} ms at the 95th percentile"
    )
    if args.no_node:
        return
    if has_ros():
        hand_over("mde_ros.benchmark", args.words)
    print(f"Node: not measured. To measure it, {HOW_TO_GET_ROS}")


def _time_frames(estimator: DepthEstimator, pictures: list[Array], seconds: float) -> list[float]:
    camera = served_camera(estimator.card, *pictures[0].shape[1::-1])
    _ = estimator(pictures[0], camera).depth  # The first frame builds the tables.
    times: list[float] = []
    upcoming = itertools.cycle(pictures)
    while sum(times) < seconds:
        rgb, start = next(upcoming), time.perf_counter()
        _ = estimator(rgb, camera).depth
        times.append(time.perf_counter() - start)
    return times
