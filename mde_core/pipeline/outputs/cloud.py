"""Organised XYZRGB point clouds."""

import cv2
import numpy as np

from mde_core.utils.arrays import Array
from mde_core.view.frame import DepthFrame
from mde_core.view.grid import Grid

# PCL's layout: `rgb` is a float whose bytes are blue, green, red and alpha.
POINT = np.dtype([("x", "<f4"), ("y", "<f4"), ("z", "<f4"), ("rgb", "<f4")])
# A surface seen closer to edge-on than this is the network's ramp across a depth edge.
STEEPEST_SLOPE = float(np.tan(np.radians(82.0)))


def point_cloud(frame: DepthFrame, grid: Grid) -> Array:
    """Return H x W `POINT`s in metres, in the optical frame. Those with no surface are NaN."""
    frame.view.require_calibration()
    coordinates = grid.unprojection.coordinates(grid.depth_warp(_surfaces_only(frame), np.inf))
    bgra = cv2.cvtColor(grid.colour(frame), cv2.COLOR_RGB2BGRA)
    # An alpha of 255 would make some colours read as NaN.
    rgb = (bgra.view(np.uint32)[..., 0] & np.uint32(0xFFFFFF)).view(np.float32)
    return cv2.merge([*coordinates, rgb]).view(POINT)[..., 0]


def _surfaces_only(frame: DepthFrame) -> Array:
    """Return the view's depth without flying pixels and what lies beyond the range."""
    depth, view = frame.view_depth, frame.view
    log_range = cv2.log(depth * view.range_per_depth)
    across, down = (
        cv2.Sobel(log_range, -1, *order, ksize=1, borderType=cv2.BORDER_REPLICATE)
        for order in ((1, 0), (0, 1))
    )
    # These differences span two pixels, except at the rim.
    across[:, [0, -1]] *= 2
    down[[0, -1]] *= 2
    steep = cv2.magnitude(across, down) > 2 * STEEPEST_SLOPE / view.camera.fx
    surfaces = depth.copy()
    surfaces[steep | (depth > frame.max_depth)] = np.nan
    return surfaces
