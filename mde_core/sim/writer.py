"""Saves rendered views as a sequence folder or as a bag."""

from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np

from mde_core.geometry.camera import Camera
from mde_core.geometry.trajectory import Trajectory
from mde_core.io.messages import fields
from mde_core.io.messages.fields import Header
from mde_core.io.messages.topics import NAMESPACE, TRUTH
from mde_core.io.sources import sequence
from mde_core.io.trajectories.poses import write_poses
from mde_core.sim.renderer import LabelledView
from mde_core.utils.arrays import Array
from mde_core.utils.files.images import write_image


def write_sequence(
    folder: Path,
    camera: Camera,
    poses: Trajectory,
    views: Iterable[LabelledView],
    names: list[str] | None = None,
) -> None:
    for part in (sequence.IMAGES, sequence.DEPTH, sequence.BOUNDARY):
        (folder / part).mkdir(parents=True, exist_ok=True)
    camera.to_yaml(folder / sequence.CAMERA)
    write_poses(folder / sequence.POSES, poses)
    names = names or [f"{index:06d}" for index in range(len(poses))]
    for view, name in zip(views, names, strict=True):
        image = folder / sequence.IMAGES / f"{name}.jpg"
        write_image(image, view.rgb, view.appearance.sensor.jpeg_quality)
        sequence.write_depth(sequence.label_path(image), view.depth)
        write_image(sequence.label_path(image, sequence.BOUNDARY), _tumour_rim(view))
        if view.instrument is not None:
            path = sequence.label_path(image, sequence.INSTRUMENT)
            write_image(path, view.instrument * np.uint8(255))


def write_bag(
    folder: Path, camera: Camera, poses: Trajectory, views: Iterable[LabelledView]
) -> None:
    from mde_core.io.bag.writer import BagWriter

    with closing(BagWriter(folder / "views_0.mcap")) as bag:
        for index, (view, seconds) in enumerate(zip(views, poses.times.tolist(), strict=True)):
            header = Header.at(seconds)
            messages = {
                "camera_info": fields.camera_info(camera),
                "image_raw/compressed": fields.jpeg(view.rgb, view.appearance.sensor.jpeg_quality),
                TRUTH: fields.image(view.depth.astype(np.float32)),
                "truth/boundary": fields.image(_tumour_rim(view)),
                "pose": fields.pose(poses[index], header),
            }
            bag.write(header, {f"{NAMESPACE}/{name}": each for name, each in messages.items()})


def _tumour_rim(view: LabelledView) -> Array:
    """A band about 2% of the picture wide along the tumour's outline."""
    side = 2 * max(1, round(0.01 * min(view.tumour.shape))) + 1
    kernel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))
    seen = ~np.isnan(view.depth)
    near_tumour = cv2.dilate(view.tumour.view(np.uint8), kernel)
    near_wall = cv2.dilate((seen & ~view.tumour).view(np.uint8), kernel)
    return (near_tumour & near_wall & seen) * np.uint8(255)
