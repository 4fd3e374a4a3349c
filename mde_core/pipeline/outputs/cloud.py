"""Organised XYZRGB point clouds, and a side view of one for people with no RViz."""

import cv2
import numpy as np

from mde_core.pipeline.outputs.preview import beside_frame
from mde_core.utils.arrays import Array
from mde_core.utils.units import MM
from mde_core.view.frame import DepthFrame
from mde_core.view.grid import Grid

# PCL's layout: `rgb` is a float whose bytes are blue, green, red and alpha.
POINT = np.dtype([(name, "<f4") for name in ("x", "y", "z", "rgb", "deviation", "instrument")])
# A surface seen closer to edge-on than this is the network's ramp across a depth edge.
STEEPEST_SLOPE = float(np.tan(np.radians(82.0)))
TURN = np.radians(55.0)
BACKGROUND = 24


def point_cloud(frame: DepthFrame, grid: Grid) -> Array:
    """Return H x W `POINT`s in metres, in the optical frame. Those with no surface are NaN."""
    frame.view.require_calibration()
    coordinates = grid.unprojection.coordinates(grid.depth_warp(_surfaces_only(frame), np.inf))
    bgra = cv2.cvtColor(grid.colour(frame), cv2.COLOR_RGB2BGRA)
    # An alpha of 255 would make some colours read as NaN.
    rgb = (bgra.view(np.uint32)[..., 0] & np.uint32(0xFFFFFF)).view(np.float32)
    deviation = grid.depth_warp(frame.view_uncertainty, np.inf) + 0 * coordinates[2]
    instrument = frame.instrument_on(grid.depth_warp).astype(np.float32)
    return cv2.merge([*coordinates, rgb, deviation, instrument]).view(POINT)[..., 0]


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


def draw_overview(rgb: Array, preview: Array, cloud: Array) -> Array:
    """A frame, its depth preview and its cloud, side by side."""
    return np.hstack([beside_frame(rgb, preview), draw_cloud(cloud, len(preview))])


def draw_cloud(cloud: Array, size: int) -> Array:
    """An orthographic view with the camera as a white dot, and a 10 mm bar."""
    picture = np.full((size, size, 3), BACKGROUND, np.uint8)
    points = cloud[np.isfinite(cloud["z"])]
    if len(points) == 0:
        return picture
    across = points["x"] * np.cos(TURN) + points["z"] * np.sin(TURN)
    away = points["z"] * np.cos(TURN) - points["x"] * np.sin(TURN)
    flat = np.column_stack([across, points["y"]])
    low, high = np.quantile(flat, [0.001, 0.999], axis=0)
    low, high = np.minimum(low, 0), np.maximum(high, 0)
    zoom = 0.88 * size / (high - low).max()
    camera = size / 2 - zoom * (low + high) / 2
    x, y = np.rint(flat * zoom + camera).astype(int).T
    colours = points["rgb"].copy().view(np.uint8).reshape(-1, 4)[:, 2::-1]
    order = np.argsort(-away)
    order = order[(np.minimum(x, y)[order] >= 0) & (np.maximum(x, y)[order] < size - 1)]
    # Each point covers 2 x 2 pixels, and nearer points are painted later.
    picture[y[order, None] + [0, 0, 1, 1], x[order, None] + [0, 1, 0, 1]] = colours[order, None]
    white = (255, 255, 255)
    cv2.circle(picture, (round(camera[0]), round(camera[1])), 4, white, -1, cv2.LINE_AA)
    cv2.line(picture, (10, size - 20), (10 + round(10 * MM * zoom), size - 20), white, 2)
    cv2.putText(
        picture, "10 mm", (10, size - 4), cv2.FONT_HERSHEY_SIMPLEX, 0.4, white, 1, cv2.LINE_AA
    )
    return picture
