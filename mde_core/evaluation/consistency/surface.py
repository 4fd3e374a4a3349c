"""A frame's ranges and colours on a small equidistant grid, whatever its model's view."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from mde_core.geometry.cloud import Unprojection
from mde_core.utils.arrays import Array
from mde_core.view.frame import DepthFrame
from mde_core.view.grid import Grid
from mde_core.view.model_view import ModelView, equidistant_camera

SIDE, STRIDE = 128, 3  # Of the grid, and between the pixels that are compared.
FEWEST_PIXELS = 100


def surface_grid(view: ModelView) -> Grid:
    return Grid(view, equidistant_camera(*view.bounds, SIDE))


@dataclass(frozen=True, eq=False)
class Surface:
    """Its arrays are `SIDE` x `SIDE`."""

    unprojection: Unprojection
    log_range: Array  # Of metres. It is finite everywhere, but means nothing off the picture.
    is_wall: Array  # False off the picture, on instruments and in an open lumen.
    rgb: Array

    @classmethod
    def of(cls, frame: DepthFrame, grid: Grid, view_depth: Array) -> "Surface":
        """Take the ranges from `view_depth`, and all else from the frame."""
        ranges = grid.unprojection.ranges(grid.depth_warp(view_depth, np.inf))
        is_known = (ranges > 0) & (ranges < np.inf)
        typical = np.median(ranges[is_known]) if is_known.any() else 1
        log_range = np.log(np.where(is_known, ranges, typical), dtype=np.float32)
        is_wall = is_known & np.isfinite(grid.wall(frame))
        return cls(grid.unprojection, log_range, is_wall, grid.colour(frame))

    @cached_property
    def pixels(self) -> Array:
        """The flat indices of the N pixels that are compared. Their neighbours show wall too."""
        kernel = np.ones((5, 5), np.uint8)
        inner = cv2.erode(self.is_wall.view(np.uint8), kernel, borderValue=0)
        chosen = np.zeros_like(inner)
        chosen[::STRIDE, ::STRIDE] = inner[::STRIDE, ::STRIDE]
        return np.flatnonzero(chosen)

    @property
    def rays(self) -> Array:
        """The unit rays of `pixels`, as N x 3."""
        return self.at(self.unprojection.rays)

    def at(self, planes: Array, offset: int = 0) -> Array:
        """Return the values of an image, with any channels, at `pixels` or beside them."""
        return planes.reshape(SIDE * SIDE, *planes.shape[2:])[self.pixels + offset]

    def slopes(self, planes: Array) -> Array:
        """Return the change for each radian at `pixels`, across and then down."""
        steps = [self.at(planes, step) - self.at(planes, -step) for step in (1, SIDE)]
        return np.asarray(np.stack(steps) * np.float32(self.unprojection.camera.fx / 2))
