"""Shows live depth: the player, the node and a subscriber, each in its own process."""

import argparse
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sensor_msgs.msg import Image, PointCloud2

from mde_core.cli import options
from mde_core.cli.main import main as mde
from mde_core.evaluation.metrics import Scores, mean_scores, score_frame
from mde_core.io.messages.images import decode_image
from mde_core.io.messages.topics import TRUTH
from mde_core.io.sources.factory import open_input
from mde_core.io.sources.source import ReaderOptions
from mde_core.pipeline.outputs.cloud import POINT, draw_overview
from mde_core.utils.arrays import Array
from mde_core.utils.errors import CalibrationError, MdeError
from mde_core.utils.files.images import write_image
from mde_core.utils.program import report_errors
from mde_ros.messages import depth_pixels, stamp_of
from mde_ros.trial import Listener, run_trial

# A patient that the bundled model never saw.
SIMULATED = ["--seed", "2027", "--frames", "240"]
SHOWN_FRAME = 100
PICTURE_TOPICS = {"image_raw": Image, "depth/preview": Image, "points": PointCloud2}


class Viewer(Listener):
    """Also scores the depth, and keeps one frame of all that the picture needs."""

    def __init__(self, namespace: str) -> None:
        super().__init__(namespace)
        self.scores: list[Scores] = []
        self.shown: dict[str, Any] = {}
        self._recent: dict[int, dict[str, Any]] = {}
        for topic, kind in {**PICTURE_TOPICS, TRUTH: Image}.items():
            self.create_subscription(kind, topic, partial(self._keep, topic), 5)

    def on_depth(self, message: Image) -> None:
        super().on_depth(message)
        self._keep("depth", message)

    def _keep(self, topic: str, message: Any) -> None:
        frame = self._recent.setdefault(stamp_of(message), {})
        frame[topic] = message
        if topic in ("depth", TRUTH) and {"depth", TRUTH} <= frame.keys():
            self.scores.append(
                score_frame(depth_pixels(frame["depth"]), depth_pixels(frame[TRUTH]))
            )
        is_due = len(self.arrived) <= SHOWN_FRAME or not self.shown
        is_whole = {"depth", *PICTURE_TOPICS} <= frame.keys()
        if is_due and is_whole and _answered(frame).any():
            self.shown = frame
        if len(self._recent) > 8:
            del self._recent[min(self._recent)]


def _answered(frame: dict[str, Any]) -> Array:
    """The pixels that may be shown. Others may show the room, or text that names the patient."""
    return ~np.isnan(depth_pixels(frame["depth"]))


def _run(args: argparse.Namespace) -> None:
    optics = [] if args.fov is None else ["--fov", str(args.fov)]
    optics += ["--camera", str(args.camera)] if args.camera else []
    with tempfile.TemporaryDirectory() as scratch:
        source = args.input or Path(scratch)
        if args.input is None:
            print("Rendering a simulated airway", flush=True)
            size = [] if args.camera else ["--size", "320"]
            if mde(["render", "--out", scratch, *SIMULATED, *size, *optics]):
                raise MdeError("the simulation failed")
            optics = []
        elif not open_input(source, ReaderOptions(args.camera, args.fov)).calibrated:
            raise CalibrationError(
                "the model needs the camera: add FOV=degrees or CAMERA=file.yaml"
            )
        node = {"crop": args.crop, "mask_file": str(args.mask_file or "")}
        framing = [f"--{name.replace('_', '-')}={value}" for name, value in node.items() if value]
        player = [str(source.absolute()), *optics, *framing]
        result, viewer = run_trial(Viewer, player, node, args.seconds)
    print(f"\nLive over ROS 2, with depth, points and preview subscribed:\n{result}")
    if viewer.scores:
        truth = "the sequence's labels" if args.input else "simulated truth"
        print(f"Error against {truth}, with no rescaling:\n  {mean_scores(viewer.scores)}")
    else:
        print("The input has no true depth, so there is no error to report.")
    _save_picture(viewer.shown, args.out)
    print(f"Frame, depth and cloud: {args.out}")


def _save_picture(shown: dict[str, Any], path: Path) -> None:
    if not shown:
        raise MdeError("no frame arrived together with its preview and cloud")
    cloud = np.frombuffer(shown["points"].data, POINT)
    rgb, preview = decode_image(shown["image_raw"]), decode_image(shown["depth/preview"])
    write_image(path, draw_overview(rgb * _answered(shown)[..., None], preview, cloud))


def main() -> int:
    parser = argparse.ArgumentParser("demo", description=__doc__)
    parser.add_argument("input", type=Path, nargs="?", help="default: a simulated airway")
    options.add_calibration(parser)
    options.add_framing(parser)
    parser.add_argument("--seconds", type=options.between(1.0, 3600.0), default=8.0)
    parser.add_argument("--out", type=Path, default=Path("demo/demo.png"))
    args = parser.parse_args()
    return report_errors("demo", lambda: _run(args))


if __name__ == "__main__":
    sys.exit(main())
