"""Shows live depth and localization, with the player, the node and a subscriber as processes."""

import argparse
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from geometry_msgs.msg import PoseStamped, PoseWithCovarianceStamped
from nav_msgs.msg import Path as PathMessage
from sensor_msgs.msg import Image, PointCloud2
from visualization_msgs.msg import MarkerArray

from mde_core.cli import options
from mde_core.cli.main import main as mde
from mde_core.evaluation.metrics import Scores, mean_scores, score_frame
from mde_core.io.messages.images import decode_image
from mde_core.io.messages.topics import CT_AIRWAY, CT_PATH, CT_POSE, CT_VIEW, TRUE_POSE, TRUTH
from mde_core.io.sources import sequence
from mde_core.io.sources.factory import open_input
from mde_core.io.sources.source import ReaderOptions, file_for
from mde_core.pipeline.outputs.cloud import POINT, draw_overview
from mde_core.pipeline.outputs.ct_view import CAPTION_HEIGHT
from mde_core.pipeline.outputs.tree_picture import draw_tree
from mde_core.utils.arrays import Array
from mde_core.utils.errors import CalibrationError, MdeError
from mde_core.utils.files.images import write_image
from mde_core.utils.program import report_errors
from mde_core.utils.units import MM
from mde_ros.localization_outputs import LATCHED
from mde_ros.messages import depth_pixels, stamp_of
from mde_ros.trial import Listener, run_trial

# A patient that the bundled model never saw.
SIMULATED = ["--examination", "--seed", "2027", "--frames", "300"]
SHOWN_FRAME = 272  # There, the scope passes a tumour that the CT lacks.
PICTURE_TOPICS = ("image_raw", "depth", "depth/preview", "points")
HEARD = {
    "depth/preview": Image,
    "points": PointCloud2,
    CT_VIEW: Image,
    TRUTH: Image,
    TRUE_POSE: PoseStamped,
}


class Viewer(Listener):
    """Also scores the depth and the poses, and keeps one frame of all that the picture needs."""

    def __init__(self, namespace: str) -> None:
        super().__init__(namespace)
        self.scores: list[Scores] = []
        self.shown: dict[str, Any] = {}
        self.position_errors: list[float] = []  # In metres.
        self.latest: dict[str, Any] = {}  # The airway and the path.
        self._recent: dict[int, dict[str, Any]] = {}
        for topic, kind in HEARD.items():
            self.create_subscription(kind, topic, partial(self._keep, topic), 5)
        for topic, kind, qos in ((CT_AIRWAY, MarkerArray, LATCHED), (CT_PATH, PathMessage, 1)):
            self.create_subscription(kind, topic, partial(self.latest.__setitem__, topic), qos)

    def on_pose(self, message: PoseWithCovarianceStamped) -> None:
        super().on_pose(message)
        self._keep(CT_POSE, message)

    def on_depth(self, message: Image) -> None:
        if not self.arrived:
            # The player starts for its first subscriber, which must be the node.
            self.create_subscription(Image, "image_raw", partial(self._keep, "image_raw"), 5)
        super().on_depth(message)
        self._keep("depth", message)

    def _keep(self, topic: str, message: Any) -> None:
        frame = self._recent.setdefault(stamp_of(message), {})
        frame[topic] = message
        if topic in ("depth", TRUTH) and {"depth", TRUTH} <= frame.keys():
            self.scores.append(
                score_frame(depth_pixels(frame["depth"]), depth_pixels(frame[TRUTH]))
            )
        if topic in (CT_POSE, TRUE_POSE) and {CT_POSE, TRUE_POSE} <= frame.keys():
            found, true = _xyz([frame[CT_POSE].pose.pose.position, frame[TRUE_POSE].pose.position])
            self.position_errors.append(float(np.linalg.norm(found - true)))
        # A frame that was localized beats any that was not.
        rank, best = ({CT_POSE, CT_VIEW} <= each.keys() for each in (frame, self.shown))
        is_due = rank > best or (rank == best and len(self.sent) <= SHOWN_FRAME) or not self.shown
        is_whole = {*PICTURE_TOPICS} <= frame.keys()
        if is_due and is_whole and _answered(frame).any():
            self.shown = frame | self.latest
        if len(self._recent) > 16:
            del self._recent[min(self._recent)]


def _xyz(points: list[Any]) -> Array:
    return np.array([(point.x, point.y, point.z) for point in points]).reshape(-1, 3)


def _answered(frame: dict[str, Any]) -> Array:
    """The pixels that may be shown. Others may show the room, or text that names the patient."""
    return ~np.isnan(depth_pixels(frame["depth"]))


def _run(args: argparse.Namespace) -> None:
    optics = [] if args.fov is None else ["--fov", str(args.fov)]
    optics += ["--camera", str(args.camera)] if args.camera else []
    with tempfile.TemporaryDirectory() as scratch:
        source, ct = args.input or Path(scratch), args.ct
        if args.input is None:
            print("Rendering a simulated examination", flush=True)
            anatomy, ct = [str(ct.absolute())] if ct else [], ct or source / sequence.CT
            size = [] if args.camera else ["--size", "320"]
            if mde(["render", *anatomy, "--out", scratch, *SIMULATED, *size, *optics]):
                raise MdeError("the simulation failed")
            optics = []
        else:
            opened = open_input(source, ReaderOptions(args.camera, args.fov))
            if not opened.calibrated:
                raise CalibrationError(
                    "the model needs the camera: add FOV=degrees or CAMERA=file.yaml"
                )
            ct = file_for(opened, ct) if ct else None
        node = {"crop": args.crop, "mask_file": str(args.mask_file or "")}
        framing = [f"--{name.replace('_', '-')}={value}" for name, value in node.items() if value]
        player = [str(source.absolute()), *optics, *framing]
        result, viewer = run_trial(Viewer, player, node | {"ct": str(ct or "")}, args.seconds)
    print(f"\nLive over ROS 2, with depth, points and preview subscribed:\n{result}")
    if viewer.scores:
        truth = "the sequence's labels" if args.input else "simulated truth"
        print(f"Error against {truth}, with no rescaling:\n  {mean_scores(viewer.scores)}")
    else:
        print("The input has no true depth, so there is no error to report.")
    if errors := viewer.position_errors:
        print(f"Position error while tracking: {np.median(errors) / MM:.1f} mm median")
    _save_picture(viewer.shown, args.out)
    in_ct = ", then the CT's view and the path" * (CT_AIRWAY in viewer.shown)
    print(f"Frame, depth and cloud{in_ct}: {args.out}")


def _save_picture(shown: dict[str, Any], path: Path) -> None:
    if not shown:
        raise MdeError("no frame arrived together with its preview and cloud")
    cloud = np.frombuffer(shown["points"].data, POINT)
    rgb, preview = decode_image(shown["image_raw"]), decode_image(shown["depth/preview"])
    panels = [draw_overview(rgb * _answered(shown)[..., None], preview, cloud)]
    if CT_AIRWAY in shown:
        panels += _ct_panels(shown, len(preview))
    write_image(path, np.hstack(panels))


def _ct_panels(shown: dict[str, Any], height: int) -> list[Array]:
    """The CT's view from the pose, if there is one, and the path in the tree."""
    parts = [
        (_xyz(each.points).reshape(-1, 3, 3), 255 * np.array([c.r, c.g, c.b]))
        for each in shown[CT_AIRWAY].markers
        if each.points and (c := each.color)
    ]
    way = [each.pose.position for each in shown[CT_PATH].poses] if CT_PATH in shown else []
    if not {CT_POSE, CT_VIEW} <= shown.keys():
        return [draw_tree(parts, _xyz(way), height)]
    view = np.hsplit(decode_image(shown[CT_VIEW])[:-CAPTION_HEIGHT], 2)[1]
    view = cv2.resize(view, (round(view.shape[1] * height / len(view)), height))
    return [view, draw_tree(parts, _xyz([*way, shown[CT_POSE].pose.pose.position]), height)]


def main() -> int:
    parser = argparse.ArgumentParser("demo", description=__doc__)
    parser.add_argument("input", type=Path, nargs="?", help="default: a simulated examination")
    options.add_ct(parser, "the scope is localized in it")
    options.add_calibration(parser)
    options.add_framing(parser)
    parser.add_argument("--seconds", type=options.between(1.0, 3600.0), default=9.0)
    parser.add_argument("--out", type=Path, default=Path("demo/demo.png"))
    args = parser.parse_args()
    return report_errors("demo", lambda: _run(args))


if __name__ == "__main__":
    sys.exit(main())
