"""Measure a model here: its error against fp32, and its speed in Python and through the node."""

import argparse
import gc
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import cv2

from mde_core.cli import benchmark, options
from mde_core.geometry.camera import Calibration, Camera
from mde_core.io.sources.factory import open_input
from mde_core.io.sources.sequence import CAMERA, VIDEO
from mde_core.io.video.container import VideoWriter
from mde_core.pipeline.ct_scaler import read_ct
from mde_core.runtime.model_files import model_file, read_card
from mde_core.utils.errors import InputError
from mde_core.utils.extras import has_ros, how_to_get_ros, needs_extra
from mde_core.utils.files.images import write_image

EXAMPLE = benchmark.EXAMPLE
RENDERED_SIDE, RENDERED_FRAMES = 320, 150


def add_arguments(parser: argparse.ArgumentParser) -> None:
    benchmark.add_arguments(parser)
    options.add_transport(parser)
    options.add_ct(parser, "the node localizes a simulated video of it")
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
    if args.ct:
        if args.no_node or args.size[0] % 2 or args.size[1] % 2:
            raise InputError("--ct plays a video to the node: drop --no-node, and keep --size even")
        read_ct(args.ct)  # A wrong file is refused at once, and the node finds a right one cached.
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
        camera = benchmark.served_camera(read_card(model_file(args.model)), *args.size)
        player = [scratch, "--rate", str(args.rate)]
        if args.ct:
            camera = _write_examination(args, camera, Path(scratch))
        else:
            for index, rgb in enumerate(benchmark.frames(args)):
                write_image(Path(scratch) / f"{index}.bmp", rgb)
        if isinstance(camera, Camera):
            camera.to_yaml(Path(scratch) / CAMERA)
        else:
            player += ["--fov", str(camera.degrees)]
        player += ["--compressed"] * args.compressed + ["--best-effort"] * args.best_effort
        node = {"model": str(args.model or ""), "backend": args.backend, "ct": str(args.ct or "")}
        print(f"running the node for {args.seconds:g} s", file=sys.stderr)
        result, _ = run_trial(Listener, player, node, args.seconds)
    print(f"Node, with the camera and a depth subscriber on the same cores:\n{result}")


def _write_examination(args: argparse.Namespace, served: Calibration, folder: Path) -> Camera:
    """Write a simulated video of the CT at the wanted size, and return its camera.

    It is rendered small and enlarged, and it runs in and back out so that its loop has no cut.
    """
    with needs_extra("sim"):
        from mde_core.sim.examination.recording import render_examination
        from mde_core.sim.job import RenderJob
        from mde_core.sim.scope import Scope
    width, height = (
        2 * max(round(side * RENDERED_SIDE / max(args.size) / 2), 1) for side in args.size
    )
    if isinstance(served, Camera):
        scope = Scope(served.resized(width, height), args.border)
    else:
        scope = Scope.equidistant(width, height, served, args.border)
    print("rendering an examination of the CT", file=sys.stderr)
    with tempfile.TemporaryDirectory() as small:
        render_examination(RenderJob(scope, args.ct, frames=RENDERED_FRAMES), Path(small))
        frames = [frame.rgb for frame in open_input(Path(small))]
    with closing(VideoWriter(folder / VIDEO, args.rate)) as video:
        for rgb in frames + frames[::-1]:
            video.write(cv2.resize(rgb, args.size, interpolation=cv2.INTER_CUBIC))
    return scope.camera.resized(*args.size)
