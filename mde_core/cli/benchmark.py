"""Measure a model here: its error against fp32, and its speed in Python."""

import argparse
import itertools
import os
import time
from collections.abc import Callable
from functools import partial

import numpy as np

from mde_core.cli import options
from mde_core.geometry.camera import Calibration, FieldOfView
from mde_core.model.card import ModelCard
from mde_core.pipeline.estimator import DepthEstimator
from mde_core.runtime.backend import Backend
from mde_core.runtime.choice import describe
from mde_core.runtime.pattern import tube_pattern
from mde_core.utils.arrays import Array
from mde_core.view.model_view import around_square

EXAMPLE = "mde benchmark --model scope.engine --size 1280x720"
DEGREES = 110.0
FEWEST_RUNS = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    add = parser.add_argument
    add(
        "--size",
        type=options.frame_size,
        default=(1920, 1080),
        metavar="WxH",
        help="of the frames (default: 1920x1080)",
    )
    add(
        "--border",
        choices=("none", "round"),
        default="none",
        help="around the picture (default: none)",
    )
    add(
        "--seconds",
        type=options.between(1.0, 3600.0),
        default=10.0,
        help="how long to measure; Python takes at most 3 (default: 10)",
    )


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
    backend, (width, height) = estimator.backend, args.size
    print(
        f"{width}x{height}, model {backend.card.name}, {cores} cores. Backend: {describe(backend)}"
    )
    print(f"Error against fp32:\n  {_error(backend)}")
    camera, seconds = served_camera(backend.card, width, height), min(args.seconds, 3.0)
    pictures = frames(args)
    view, upcoming = estimator(pictures[0], camera).view, itertools.cycle(pictures)
    network = _timed(partial(backend, view.from_frame(pictures[0]), view.rays), seconds / 3)
    print(f"The network, from host memory to host memory:\n  {network}")
    whole = _timed(lambda: estimator(next(upcoming), camera).depth, seconds)
    print(f"Python, from a uint8 frame to full-size depth:\n  {whole}")


def _error(backend: Backend) -> str:
    if backend.reference is None:
        return "none: this is the fp32 model"
    agreement = backend.reference.check(backend, "the model", "use a higher precision")
    return f"{agreement}, on {len(backend.reference.views)} simulated airway frames"


def _timed(job: Callable[[], object], seconds: float) -> str:
    job()  # The first run builds tables.
    times: list[float] = []
    end = time.perf_counter() + seconds
    while (start := time.perf_counter()) < end or len(times) < FEWEST_RUNS:
        job()
        times.append(time.perf_counter() - start)
    median, slow, slowest = np.percentile(times, [50, 95, 99]) * 1e3
    return (
        f"{1 / np.mean(times):.4g} frames/s, {median:.2f} ms median, {slow:.2f} ms at the 95th "
        f"percentile and {slowest:.2f} at the 99th, over {len(times)} frames"
    )
