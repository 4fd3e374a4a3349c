"""Follows a stream of frames, and rebuilds the view only when the scope's geometry changes."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mde_core.geometry.camera import Border, Calibration, Camera, FieldOfView
from mde_core.geometry.warp import bounding_box
from mde_core.utils.arrays import Array
from mde_core.utils.errors import CalibrationError, InputError
from mde_core.view.calibration_check import find_mismatch
from mde_core.view.content.area import ContentArea
from mde_core.view.content.border_scan import enlarged
from mde_core.view.content.framing import Framing
from mde_core.view.content.tracker import AreaTracker
from mde_core.view.model_view import ModelView, ViewKind, around_square

# A square crop takes the same pixels whatever the lens.
ANY_LENS = Camera(2, 2, 2, 2, 0.5, 0.5)
LEAST_ROUNDING = 0.03  # A circle that cuts off less of its box may be just rounded corners.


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
        self._stream: tuple[object, ...] = ()
        self._area: ContentArea | None = None
        self._hidden: Array | None = None
        # These are of the last frame. A side that the user's crop or mask makes is no border.
        self.border: Border | None = None
        self.refusal: str | None = None

    def __call__(self, rgb: Array, calibration: Calibration | None) -> tuple[ModelView, bool]:
        """Return the view for an H x W x 3 frame, and whether the frame shows a picture."""
        if calibration is None and self._kind == "equidistant":
            raise CalibrationError("this model needs the camera: give a Camera or a FieldOfView")
        height, width = rgb.shape[:2]
        x, y, across, down = self._framing.window(width, height)
        window, usable = np.s_[y : y + down, x : x + across], self._framing.usable
        found = self._tracker.update(rgb[window], None if usable is None else usable[window])
        stream: tuple[object, ...] = (width, height, calibration)
        if isinstance(calibration, Camera):
            stream += (calibration.border, calibration.is_cropped)
        area = found if self._framing.find_border else None
        occlusions = self._tracker.occlusions if area else None
        hidden, self.refusal = (
            (occlusions.hidden, occlusions.refusal) if occlusions else (None, None)
        )
        if found is None and stream == self._stream:
            area, hidden = self._area, self._hidden
        is_same = (stream, area) == (self._stream, self._area) and hidden is self._hidden
        if self._view is None or not is_same:
            covered = np.zeros((height, width), bool)
            if occlusions and hidden is not None:
                covered[window] = enlarged(hidden, occlusions.cell, down, across)
            self._view, self.border = self._build(calibration, area, covered)
            self._stream, self._area, self._hidden = stream, area, hidden
        return self._view, found is not None

    def _build(
        self, calibration: Calibration | None, found: ContentArea | None, hidden: Array
    ) -> tuple[ModelView, Border | None]:
        height, width = hidden.shape
        x, y, across, down = self._framing.window(width, height)
        area, inside = found or ContentArea.whole(across, down), np.zeros((height, width), bool)
        inside[y : y + down, x : x + across] = area.mask(across, down)
        picture = inside if self._framing.usable is None else inside & self._framing.usable
        if not picture.any():
            raise InputError("the mask hides the whole picture; paint the usable pixels white")
        if isinstance(calibration, Camera):
            camera = calibration.for_frame(width, height)
        elif calibration:
            camera = self._rough_camera(calibration, area, picture)
        else:
            camera = around_square(self._scope or ANY_LENS, picture)
        border = self._border(area, inside, picture) if found else None
        calibrated = bool(calibration or self._scope)
        try:
            view = ModelView(camera, picture, self._size, self._kind, calibrated, hidden)
        except CalibrationError as error:
            if (
                border
                and (mismatch := find_mismatch(camera, border))
                and self._framing.check_calibration
            ):
                raise CalibrationError(mismatch) from error
            raise
        return view, border

    def _border(self, area: ContentArea, inside: Array, picture: Array) -> Border | None:
        """`inside` is the area's mask, and `picture` what the user's mask leaves of it."""
        left, top, width, height = box = bounding_box(inside)
        if area.circle and np.count_nonzero(inside) < (1 - LEAST_ROUNDING) * width * height:
            (x, y, _, _), (cx, cy, rx, ry) = self._framing.window(*inside.shape[::-1]), area.circle
            return Border(cx + x, cy + y, rx, ry, is_round=True)
        if self._framing.rectangle or box != bounding_box(picture):
            return None
        return Border(left + (width - 1) / 2, top + (height - 1) / 2, width / 2, height / 2)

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
    """A function from each frame of a stream to the H x W mask of the scope's picture."""
    find_view = ViewFinder(32, framing, "square_crop")
    return lambda rgb: find_view(rgb, None)[0].picture
