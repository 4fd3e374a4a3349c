"""Cameras, frames and messages for tests."""

import json
from types import SimpleNamespace

import cv2
import numpy as np

from mde_core import Camera
from mde_core.geometry.lens import Lens
from mde_core.io.video.container import VideoWriter
from mde_core.runtime.pattern import tube_pattern
from mde_core.utils.arrays import pixel_grid
from mde_core.view.frame import DepthFrame
from mde_core.view.model_view import ModelView

LENSES = {
    "pinhole": Lens(),
    "plumb_bob": Lens("plumb_bob", (-0.25, 0.07, 0.002, -0.001, -0.005)),
    "rational": Lens("rational_polynomial", (0.5, 0.1, 0.001, 0.002, 0.01, 0.8, 0.2, 0.03)),
    "equidistant": Lens("equidistant", (-0.04, 0.01, -0.002, 0.0005)),
}


def make_camera(lens="equidistant", width=320, height=240):
    focal = 0.65 * width
    return Camera(width, height, focal, focal * 1.02, width / 2 + 3, height / 2 - 4, LENSES[lens])


def border_mask(kind, width, height):
    x, y = np.moveaxis(pixel_grid(width, height) - ((width - 1) / 2, (height - 1) / 2), -1, 0)
    half = min(width, height) / 2
    return {
        "none": np.ones_like(x, bool),
        "circle": np.hypot(x, y) < 0.95 * half,
        "off-centre circle": np.hypot(x - 0.3 * half, y + 0.04 * half) < 0.85 * half,
        "cut circle": np.hypot(x, y) < 1.2 * half,
        "circle in bars": (np.hypot(x, y) < 1.05 * half) & (abs(y) < 0.8 * half),
        "octagon": (abs(x) < 1.1 * half) & (abs(y) < 0.94 * half) & (abs(x) + abs(y) < 1.6 * half),
        "pillarbox": abs(x) < half,
        "letterbox": abs(y) < 0.7 * half,
        "off-centre box": (abs(x - 0.3 * half) < 0.9 * half) & (abs(y) < 0.9 * half),
    }[kind]


def bordered_frame(kind, width=640, height=400, phase=0.0, black=0, jpeg=None):
    mask = border_mask(kind, width, height)
    rgb = np.where(mask[..., None], np.maximum(tube_pattern(width, height, phase), black), black)
    rgb = rgb.astype(np.uint8)
    if jpeg:
        rgb = cv2.imdecode(cv2.imencode(".jpg", rgb, [cv2.IMWRITE_JPEG_QUALITY, jpeg])[1], 1)
    return rgb, mask


def frame_of(camera, depth_along, rgb=None, size=128):
    """A DepthFrame whose network saw `depth_along(unit rays)`."""
    view = ModelView(camera, np.ones((camera.height, camera.width), bool), size)
    rgb = tube_pattern(camera.width, camera.height) if rgb is None else rgb
    return DepthFrame(rgb, view, depth_along(view.camera.rays()).astype(np.float32), 0.1)


def tilted_plane(rays):
    """The depth of the plane 0.2 x - 0.1 y + z = 20 mm."""
    return 0.02 * rays[..., 2] / (rays @ (0.2, -0.1, 1))


def save_video(path, frames, rate=30):
    writer = VideoWriter(path, rate)
    for rgb in frames:
        writer.write(rgb)
    writer.close()
    return path


def log_of(run):
    return [json.loads(line) for line in (run / "log.jsonl").read_text().splitlines()]


def raw_image(pixels, encoding, padding=0, height=None, **overrides):
    """The fields of a sensor_msgs/Image."""
    rows = np.ascontiguousarray(pixels).reshape(len(pixels), -1).view(np.uint8)
    rows = np.pad(rows, ((0, 0), (0, padding)), constant_values=77)
    fields = {
        "height": height or len(pixels),
        "width": pixels.shape[1],
        "encoding": encoding,
        "is_bigendian": int(pixels.dtype.byteorder == ">"),
        "step": rows.shape[1],
        "data": rows.tobytes(),
    }
    return SimpleNamespace(**fields | overrides)
