"""Measure a model here: its error against fp32, and its speed in Python and through the node."""

import argparse
import gc
import sys
import tempfile
from pathlib import Path

from mde_core.cli import benchmark, options
from mde_core.geometry.camera import Camera
from mde_core.io.sources.sequence import CAMERA
from mde_core.runtime.model_files import model_file, read_card
from mde_core.utils.extras import has_ros, how_to_get_ros
from mde_core.utils.files.images import write_image

EXAMPLE = benchmark.EXAMPLE


def add_arguments(parser: argparse.ArgumentParser) -> None:
    benchmark.add_arguments(parser)
    options.add_transport(parser)
    add = parser.add_argument
    add(
        "--rate",
        type=options.between(1.0, 1000.0),
        default=30.0,
        metavar="HZ",
        help="of the camera (default: 30)",
    )
    add("--no-node", action="store_true", help="measure the Python API only")


def run(args: argparse.Namespace) -> None:
    benchmark.run(args)
    if args.no_node:
        return
    if has_ros():
        gc.collect()  # The node loads the model again, and needs its memory.
        _measure_node(args)
    else:
        print(f"Node: not measured. To measure it, {how_to_get_ros()}")


def _measure_node(args: argparse.Namespace) -> None:
    from mde_ros.trial import Listener, run_trial

    sys.stdout.flush()
    with tempfile.TemporaryDirectory() as scratch:
        for index, rgb in enumerate(benchmark.frames(args)):
            write_image(Path(scratch) / f"{index}.bmp", rgb)
        player = [scratch, "--rate", str(args.rate)]
        camera = benchmark.served_camera(read_card(model_file(args.model)), *args.size)
        if isinstance(camera, Camera):
            camera.to_yaml(Path(scratch) / CAMERA)
        else:
            player += ["--fov", str(camera.degrees)]
        player += ["--compressed"] * args.compressed + ["--best-effort"] * args.best_effort
        node = {"model": str(args.model or ""), "backend": args.backend}
        print(f"running the node for {args.seconds:g} s", file=sys.stderr)
        result, _ = run_trial(Listener, player, node, args.seconds)
    print(f"Node, with the camera and a depth subscriber on the same cores:\n{result}")
