"""Organised XYZRGB point clouds."""

import cv2
import numpy as np

from mde_core.arrays import Array
from mde_core.frame import DepthFrame
from mde_core.outputs.grid import Grid

# PCL's layout: `rgb` is a float whose bytes are blue, green, red and alpha.
POINT = np.dtype([("x", "<f4"), ("y", "<f4"), ("z", "<f4"), ("rgb", "<f4")])
# A surface seen closer to edge-on than this is the network's ramp across a depth edge.
STEEPEST_SLOPE = float(np.tan(np.radians(82.0)))


def point_cloud(frame: DepthFrame, grid: Grid) -> Array:
    """H x W points in metres, in the optical frame. Points with no surface are NaN."""
    frame.view.require_calibration()
    z = grid.depth_warp(_surfaces_only(frame), np.inf)
    bgra = cv2.cvtColor(grid.colour(frame), cv2.COLOR_RGB2BGRA)
    # An alpha of 255 would make some colours read as NaN.
    rgb = (bgra.view(np.uint32)[..., 0] & np.uint32(0xFFFFFF)).view(np.float32)
    return cv2.merge([grid.slopes[0] * z, grid.slopes[1] * z, z, rgb]).view(POINT)[..., 0]


def _surfaces_only(frame: DepthFrame) -> Array:
    """The view's depth without flying pixels and what lies beyond the range."""
    depth, view = frame.view_depth, frame.view
    cosine = np.cos(np.sqrt(view.rays[0] ** 2 + view.rays[1] ** 2)).clip(min=0.05)
    slope = np.hypot(*np.gradient(np.log(depth / cosine))) * view.camera.fx
    return np.where((slope > STEEPEST_SLOPE) | (depth > frame.max_depth), np.float32("nan"), depth)
