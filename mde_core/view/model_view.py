"""The model's view of a scope's picture. There are two kinds.

equidistant: an ideal lens, zoomed so that the picture just fills it. Every scope thus uses all of
the network's pixels, and the network is told each pixel's angle.
square_crop: the paper's. The middle square of the picture, resized, with its distortion left in.
"""

from functools import cached_property
from typing import Literal

import cv2
import numpy as np

from mde_core.geometry.camera import Camera
from mde_core.geometry.lens import EQUIDISTANT
from mde_core.geometry.optics import Optics
from mde_core.geometry.warp import DepthWarp, ImageWarp, bounding_box
from mde_core.utils.arrays import Array, Rectangle, pixel_grid
from mde_core.utils.errors import CalibrationError
from mde_core.view.content.screening import Screener

ViewKind = Literal["equidistant", "square_crop"]
ZOOM_STEP = np.radians(1.0)


class ModelView:
    """The tables between one scope's frames and the model's square."""

    def __init__(
        self,
        source: Camera,
        picture: Array,
        size: int,
        kind: ViewKind = "equidistant",
        calibrated: bool = True,
        hidden: Array | None = None,
    ) -> None:
        """`hidden` marks parts of the picture that show something else, such as an inset."""
        self.source = source
        self.calibrated = calibrated  # If not, `source` only stands in to build the tables.
        self.picture = picture  # The pixels inside the scope's border.
        self.box = bounding_box(picture)
        self.content = picture  # Those of them that the model sees.
        if kind == "square_crop":
            x, y, side, _ = square = middle_square(picture)
            self.content = np.zeros_like(picture)
            self.content[y : y + side, x : x + side] = picture[y : y + side, x : x + side]
        self.bounds = low, high = _angular_bounds(source, self.content)
        self.degrees = float(np.degrees((high - low).max()))
        if kind == "square_crop":
            self.camera = source.cropped(*square).resized(size, size)
            angles = np.nan_to_num(EQUIDISTANT.distort(self.camera.rays()))
        else:
            self.camera = ideal = equidistant_camera(low, high, size)
            angles = (pixel_grid(size, size) - (ideal.cx, ideal.cy)) / ideal.fx
        self.outline, self._seen_outline = picture, self.content  # With nothing hidden.
        if hidden is not None and (self.content > hidden).any():
            self.picture, self.content = picture & ~hidden, self.content & ~hidden
        self.from_frame = ImageWarp(source, self.camera, self.picture)
        # The network's second input: angles off axis along x and y, and where there is a picture.
        self.rays = np.stack([*np.moveaxis(angles, -1, 0), self.from_frame.valid]).astype(
            np.float32
        )

    @cached_property
    def to_frame(self) -> DepthWarp:
        return DepthWarp(self.camera, self.source, self.content)

    @cached_property
    def screen(self) -> Screener:
        return Screener(self.from_frame.valid)

    @cached_property
    def range_per_depth(self) -> Array:
        """For each pixel, the length of its ray over that of its z."""
        return 1 / np.cos(np.hypot(self.rays[0], self.rays[1])).clip(min=0.05)

    @cached_property
    def optics(self) -> Optics:
        # The hull leaves out the holes that a mask file makes.
        hull = cv2.convexHull(cv2.findNonZero(self._seen_outline.view(np.uint8)))
        _, _, width, height = self.box
        fill = cv2.contourArea(hull) / max(min(width, height) - 1, 1) ** 2
        return Optics(self.camera, width / height, fill)

    def require_calibration(self) -> None:
        if not self.calibrated:
            raise CalibrationError("points and rectified images need the camera's calibration")


def middle_square(picture: Array) -> Rectangle:
    x, y, width, height = bounding_box(picture)
    side = min(width, height)
    return x + (width - side) // 2, y + (height - side) // 2, side, side


def around_square(square: Camera, picture: Array) -> Camera:
    """The camera of a whole frame, from that of its picture's middle square."""
    x, y, side, _ = middle_square(picture)
    return square.resized(side, side).cropped(-x, -y, *picture.shape[::-1])


def equidistant_camera(low: Array, high: Array, size: int) -> Camera:
    # Rounding outward gives the same view whichever frame the border was found on.
    low, high = np.floor(low / ZOOM_STEP) * ZOOM_STEP, np.ceil(high / ZOOM_STEP) * ZOOM_STEP
    focal = (size - 1) / float((high - low).max())
    cx, cy = ((size - 1) / 2 - focal * (low + high) / 2).tolist()
    return Camera(size, size, focal, focal, cx, cy, EQUIDISTANT)


def _angular_bounds(camera: Camera, content: Array) -> tuple[Array, Array]:
    outlines = cv2.findContours(content.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
    # The inner points matter where the lens model ends before the content does.
    step = max(1, min(content.shape) // 64)
    inner = np.argwhere(content[::step, ::step])[:, ::-1] * step
    pixels = np.vstack([inner, *(outline[:, 0] for outline in outlines)])
    angles = EQUIDISTANT.distort(camera.unproject(pixels.astype(float)))
    angles = angles[np.isfinite(angles[:, 0])]
    if len(angles) < max(16, 0.25 * len(pixels)):
        raise CalibrationError("the calibration's lens model covers too little of the picture")
    return angles.min(axis=0), angles.max(axis=0)
