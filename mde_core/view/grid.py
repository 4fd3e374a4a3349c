"""A smaller pixel grid that a frame's colour and depth are carried onto."""

import numpy as np

from mde_core.geometry.camera import Camera
from mde_core.geometry.cloud import Unprojection
from mde_core.geometry.warp import DepthWarp, ImageWarp
from mde_core.utils.arrays import Array
from mde_core.view.frame import DepthFrame
from mde_core.view.model_view import ModelView

DEFAULT_MAX_SIDE = 512
# Beyond this, a pinhole spends its pixels on the rim.
WIDEST_PINHOLE = np.radians(120.0)


class Grid:
    """Build one for each `ModelView`, and use it for all of that view's frames."""

    def __init__(self, view: ModelView, camera: Camera) -> None:
        self.camera = camera
        self._colour_warp = ImageWarp(view.source, camera, view.content)
        self.depth_warp = DepthWarp(view.camera, camera, self._colour_warp.valid)
        self.unprojection = Unprojection(camera)

    @classmethod
    def reduced(cls, view: ModelView, max_side: int = DEFAULT_MAX_SIDE) -> "Grid":
        """The frame's own grid, scaled down if it is larger than `max_side`."""
        source = view.source
        scale = min(1.0, max_side / max(source.width, source.height))
        width, height = (max(1, round(side * scale)) for side in (source.width, source.height))
        return cls(view, source.resized(width, height))

    @classmethod
    def rectified(cls, view: ModelView, max_side: int = DEFAULT_MAX_SIDE) -> "Grid":
        """A pinhole with square pixels that covers the content, up to WIDEST_PINHOLE."""
        view.require_calibration()
        low, high = np.tan(np.clip(view.bounds, -WIDEST_PINHOLE / 2, WIDEST_PINHOLE / 2))
        side = min(max_side, max(view.source.width, view.source.height))
        focal = side / float((high - low).max())
        size = np.maximum(np.rint((high - low) * focal), 1).astype(int)
        cx, cy = ((size - 1) / 2 - focal * (low + high) / 2).tolist()
        return cls(view, Camera(int(size[0]), int(size[1]), focal, focal, cx, cy))

    def colour(self, frame: DepthFrame) -> Array:
        """Return H x W x 3 RGB on this grid, black wherever `frame.shown` is black."""
        if frame.refusal:
            return np.zeros((self.camera.height, self.camera.width, 3), np.uint8)
        return self._colour_warp(frame.rgb)

    def depth(self, frame: DepthFrame) -> Array:
        """Return H x W float32 metres on this grid: NaN for no answer, +Inf beyond the range."""
        return self.depth_warp(frame.view_depth, frame.max_depth)

    def wall(self, frame: DepthFrame) -> Array:
        """As `depth`, but NaN on instruments."""
        return self.depth_warp(frame.view_wall, frame.max_depth)
