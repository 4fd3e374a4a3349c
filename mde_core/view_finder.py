"""Follows a stream of frames, and rebuilds the view only when the scope's geometry changes."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mde_core.arrays import Array
from mde_core.camera import Calibration, Camera, FieldOfView
from mde_core.content.area import ContentArea
from mde_core.content.framing import Framing
from mde_core.content.tracker import AreaTracker
from mde_core.errors import CalibrationError, InputError
from mde_core.view import ModelView, ViewKind, around_square
from mde_core.warp import bounding_box

# A square crop takes the same pixels whatever the lens.
ANY_LENS = Camera(2, 2, 2, 2, 0.5, 0.5)


class ViewFinder:
    def __init__(
        self,
        size: int,
        framing: Framing | None = None,
        kind: ViewKind = "equidistant",
        scope: Camera | None = None,
    ) -> None:
        """`scope` is the square crop's camera, for frames that come with no calibration."""
        self._size, self._kind, self._scope = size, kind, scope
        self._framing = framing or Framing()
        self._tracker = AreaTracker()
        self._view: ModelView | None = None
        self._stream: tuple[int, int, Calibration | None] | None = None
        self._area: ContentArea | None = None

    def __call__(self, rgb: Array, calibration: Calibration | None) -> tuple[ModelView, bool]:
        """The view for this frame, and whether the frame shows a picture."""
        if calibration is None and self._kind == "equidistant":
            raise CalibrationError("this model needs the camera: give a Camera or a FieldOfView")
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
        self, width: int, height: int, calibration: Calibration | None, area: ContentArea
    ) -> ModelView:
        x, y, across, down = self._framing.window(width, height)
        picture = np.zeros((height, width), bool)
        picture[y : y + down, x : x + across] = area.mask(across, down)
        if self._framing.usable is not None:
            picture &= self._framing.usable
        if not picture.any():
            raise InputError("the mask hides the whole picture; paint the usable pixels white")
        if isinstance(calibration, Camera):
            camera = calibration.for_frame(width, height)
        elif calibration:
            camera = self._rough_camera(calibration, area, picture)
        else:
            camera = around_square(self._scope or ANY_LENS, picture)
        calibrated = bool(calibration or self._scope)
        return ModelView(camera, picture, self._size, self._kind, calibrated)

    def _rough_camera(self, fov: FieldOfView, area: ContentArea, picture: Array) -> Camera:
        height, width = picture.shape
        x, y, _, _ = self._framing.window(width, height)
        if area.circle:
            cx, cy, rx, ry = area.circle
            return replace(fov, pixel_aspect=ry / rx).camera(
                width, height, (cx + x, cy + y), 2 * rx
            )
        left, top, across, down = bounding_box(picture)
        return fov.camera(width, height, (left + (across - 1) / 2, top + (down - 1) / 2), across)


def picture_finder(framing: Framing | None = None) -> Callable[[Array], Array]:
    """For each frame of a stream, the pixels inside the scope's border."""
    find_view = ViewFinder(32, framing, "square_crop")
    return lambda rgb: find_view(rgb, None)[0].picture
