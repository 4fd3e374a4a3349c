"""The model's view: an ideal equidistant lens, zoomed so that the content area just fills it.

Every scope thus uses all of the network's pixels, and the network is told each pixel's angle.
"""

from dataclasses import replace
from functools import cached_property

import cv2
import numpy as np

from mde_core.arrays import Array, pixel_grid
from mde_core.camera import Calibration, Camera, FieldOfView
from mde_core.content.area import ContentArea
from mde_core.content.framing import Framing
from mde_core.content.tracker import AreaTracker
from mde_core.errors import CalibrationError, InputError
from mde_core.lens import EQUIDISTANT
from mde_core.warp import DepthWarp, ImageWarp

ZOOM_STEP = np.radians(1.0)


class ModelView:
    """The tables between one scope's frames and the model's square."""

    def __init__(self, source: Camera, content: Array, size: int) -> None:
        self.source = source
        self.content = content
        self.bounds = low, high = _angular_bounds(source, content)
        self.degrees = float(np.degrees((high - low).max()))
        # Rounding outward gives the same view whichever frame the border was found on.
        low, high = np.floor(low / ZOOM_STEP) * ZOOM_STEP, np.ceil(high / ZOOM_STEP) * ZOOM_STEP
        focal = (size - 1) / float((high - low).max())
        cx, cy = ((size - 1) / 2 - focal * (low + high) / 2).tolist()
        self.camera = Camera(size, size, focal, focal, cx, cy, EQUIDISTANT)
        self.from_frame = ImageWarp(source, self.camera, content)
        angles = np.moveaxis((pixel_grid(size, size) - (cx, cy)) / focal, -1, 0)
        # The network's second input: angles off axis along x and y, and where there is a picture.
        self.rays = np.stack([*angles, self.from_frame.valid]).astype(np.float32)

    @cached_property
    def to_frame(self) -> DepthWarp:
        return DepthWarp(self.camera, self.source, self.content)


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


class ViewFinder:
    """Follows a stream of frames, and rebuilds the view only when the scope's geometry changes."""

    def __init__(self, size: int, framing: Framing | None = None) -> None:
        self._size = size
        self._framing = framing or Framing()
        self._tracker = AreaTracker()
        self._view: ModelView | None = None
        self._stream: tuple[int, int, Calibration] | None = None
        self._area: ContentArea | None = None

    def __call__(self, rgb: Array, calibration: Calibration) -> tuple[ModelView, bool]:
        """The view for this frame, and whether the frame shows a picture."""
        height, width = rgb.shape[:2]
        x, y, across, down = self._framing.window(width, height)
        window, usable = np.s_[y : y + down, x : x + across], self._framing.usable
        found = self._tracker.update(rgb[window], None if usable is None else usable[window])
        stream = (width, height, calibration)
        area = found if self._framing.find_border else None
        if found is None and stream == self._stream:
            area = self._area
        if self._view is None or (stream, area) != (self._stream, self._area):
            self._view = self._build(*stream, area or ContentArea.whole(across, down))
            self._stream, self._area = stream, area
        return self._view, found is not None

    def _build(
        self, width: int, height: int, calibration: Calibration, area: ContentArea
    ) -> ModelView:
        x, y, across, down = self._framing.window(width, height)
        content = np.zeros((height, width), bool)
        content[y : y + down, x : x + across] = area.mask(across, down)
        if self._framing.usable is not None:
            content &= self._framing.usable
        if not content.any():
            raise InputError("the mask hides the whole picture; paint the usable pixels white")
        if isinstance(calibration, Camera):
            camera = calibration.for_frame(width, height)
        else:
            camera = self._rough_camera(calibration, area, content)
        return ModelView(camera, content, self._size)

    def _rough_camera(self, fov: FieldOfView, area: ContentArea, content: Array) -> Camera:
        height, width = content.shape
        x, y, _, _ = self._framing.window(width, height)
        if area.circle:
            cx, cy, rx, ry = area.circle
            return replace(fov, pixel_aspect=ry / rx).camera(
                width, height, (cx + x, cy + y), 2 * rx
            )
        left, top, across, down = cv2.boundingRect(content.view(np.uint8))
        return fov.camera(width, height, (left + (across - 1) / 2, top + (down - 1) / 2), across)
