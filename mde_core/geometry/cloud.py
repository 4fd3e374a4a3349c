"""The one way from a depth image to points in the optical frame."""

from functools import cached_property

import numpy as np

from mde_core.geometry.camera import Camera
from mde_core.utils.arrays import Array


class Unprojection:
    """The rays of one camera's pixels, computed once and used for all of its depth images.

    Depth is the distance along z, and range is the distance along a pixel's ray. Both are
    H x W float32 metres. A pixel that the lens gives no ray has NaN for its x, y and range.
    """

    def __init__(self, camera: Camera) -> None:
        self.camera = camera

    @cached_property
    def rays(self) -> Array:
        """The unit ray of every pixel, as H x W x 3 float32."""
        return self.camera.rays().astype(np.float32)

    def coordinates(self, depth: Array) -> tuple[Array, Array, Array]:
        """Return the x, y and z of every pixel's point, each as H x W."""
        x_per_z, y_per_z = self._normalised_coordinates
        return x_per_z * depth, y_per_z * depth, depth

    def points(self, depth: Array) -> Array:
        """Return the finite points that lie in front of the camera, as N x 3."""
        points = np.stack(self.coordinates(depth), axis=-1)
        return points[np.isfinite(points[..., 0]) & (depth > 0)]

    def ranges(self, depth: Array) -> Array:
        """Return each pixel's distance from the camera's centre."""
        return depth * self._range_per_depth

    def points_at(self, ranges: Array, pixels: Array) -> Array:
        """Return the points of some pixels, given by their flat indices, as 3 x N."""
        return np.ascontiguousarray(self.rays.reshape(-1, 3)[pixels].T * ranges.ravel()[pixels])

    @cached_property
    def _normalised_coordinates(self) -> Array:
        x, y, z = np.moveaxis(self.camera.rays(), -1, 0)
        return np.stack([x / z, y / z]).astype(np.float32)

    @cached_property
    def _range_per_depth(self) -> Array:
        forward = self.rays[..., 2]
        return 1 / np.where(forward > 0, forward, np.nan)
