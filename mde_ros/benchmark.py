"""The node's part of `mde benchmark`."""

import argparse
import sys
import tempfile
from pathlib import Path

from mde_core.cli import benchmark
from mde_core.geometry.camera import Camera
from mde_core.io.sources.sequence import CAMERA
from mde_core.runtime.model_files import model_file, read_card
from mde_core.utils.files.images import write_image
from mde_core.utils.program import report_errors
from mde_ros.trial import Listener, run_trial


def _run(args: argparse.Namespace) -> None:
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


def main() -> int:
    parser = argparse.ArgumentParser("mde benchmark")
    benchmark.add_arguments(parser)
    args = parser.parse_args()
    return report_errors("mde benchmark", lambda: _run(args))


if __name__ == "__main__":
    sys.exit(main())
