"""Write metric depth for images or a video."""

import argparse
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import lru_cache
from pathlib import Path

import numpy as np
from tqdm import tqdm

from mde_core.cli import options
from mde_core.content.framing import Framing
from mde_core.errors import CalibrationError, InputError, MdeError
from mde_core.estimator import DepthEstimator
from mde_core.frame import DepthFrame
from mde_core.io.files import atomic_path
from mde_core.io.images import write_image
from mde_core.io.inputs import Input, open_input
from mde_core.io.video import VideoWriter
from mde_core.outputs.grid import Grid
from mde_core.outputs.preview import side_by_side

RESULTS = ("depth/*.npy", "preview/*.jpg", "preview.mp4")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_input(parser)
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="gets depth/NAME.npy"
    )
    options.add_calibration(parser)
    options.add_model(parser)
    parser.add_argument("--crop", default="auto", help="auto (default), none, or x,y,width,height")
    parser.add_argument("--mask-file", type=Path, metavar="PNG", help="black on pixels to ignore")
    parser.add_argument(
        "--preview", action="store_true", help="also save frame and depth side by side"
    )
    parser.add_argument("--overwrite", action="store_true", help="delete earlier results in DIR")


def run(args: argparse.Namespace) -> None:
    source = open_input(args.input)
    calibration = source.calibration(args.camera, args.fov)
    if calibration is None:
        raise CalibrationError("the model needs the camera: give --camera YAML, or --fov DEG")
    earlier = [path for pattern in RESULTS for path in args.out.glob(pattern)]
    if earlier and not args.overwrite:
        raise InputError(
            f"{args.out} already holds results; add --overwrite or choose another --out"
        )
    if args.input.resolve() in {
        *(path.resolve() for path in earlier),
        (args.out / "preview").resolve(),
    }:
        raise InputError(f"the results in {args.out} would replace the input; choose another --out")
    estimator = DepthEstimator.load(
        args.model, args.backend, Framing.parse(args.crop, args.mask_file)
    )
    print(estimator.card.describe(), file=sys.stderr)

    written = refused = 0
    with _previews(source, args.out) as save_preview:
        for item in tqdm(source, total=source.count or None, unit="frame"):
            try:
                frame = estimator(item.rgb, calibration)
            except MdeError as error:
                raise type(error)(f"frame {item.name}: {error}") from error
            # Earlier results go only once there is something to replace them with.
            while earlier:
                earlier.pop().unlink()
            _save_depth(args.out / "depth" / f"{item.name}.npy", frame)
            if args.preview:
                save_preview(item.name, frame)
            written, refused = written + 1, refused + (frame.refusal is not None)
    note = f" ({refused} black frames are all NaN)" if refused else ""
    print(f"wrote {written} depth maps to {args.out / 'depth'}{note}")


def _save_depth(path: Path, frame: DepthFrame) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_path(path) as partial:
        np.save(partial, frame.depth)


@contextmanager
def _previews(source: Input, out: Path) -> Iterator[Callable[[str, DepthFrame], None]]:
    """A video for a video, and pictures otherwise."""
    grid_for = lru_cache(maxsize=1)(Grid.reduced)

    def save_picture(name: str, frame: DepthFrame) -> None:
        (out / "preview").mkdir(exist_ok=True)
        write_image(out / "preview" / f"{name}.jpg", side_by_side(frame, grid_for(frame.view)))

    if source.frame_rate is None:
        yield save_picture
        return
    with closing(VideoWriter(out / "preview.mp4", source.frame_rate)) as video:
        yield lambda _, frame: video.write(side_by_side(frame, grid_for(frame.view)))
