"""Lengths from a depth image: the distance between two pixels, and the diameter of a bore."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mde_core.geometry.camera import Camera
from mde_core.utils.arrays import Array, length, normalized, pixel_grid
from mde_core.utils.errors import MeasurementError

Pixel = tuple[float, float]  # x and y, with 0, 0 at the centre of the top left pixel.
WALL_SAMPLES, FEWEST_SAMPLES = 4000, 60
# As shares of the radius: the wall's usual distance from the cylinder, and the most as a median.
ROUGHNESS, MOST_ROUGHNESS = 0.05, 0.1
SECTORS, FEWEST_SECTORS = 12, 7  # A shorter arc leaves the radius open.
NO_BORE = "too little of a bore's wall is in view"


class Length(NamedTuple):
    """A measured length and its standard deviation, which is NaN if the depth has none."""

    metres: float
    deviation: float


@dataclass(frozen=True, eq=False)
class DepthRuler:
    """Measures in one depth image, and raises `MeasurementError` where it cannot.

    For a `DepthFrame`, give its `camera`, `depth`, `uncertainty` and `scale.deviation`.
    """

    camera: Camera
    depth: Array  # H x W metres along z.
    uncertainty: Array | None = None  # One standard deviation of `depth`, with the scale's share.
    scale_deviation: float | None = None  # Of the logarithm of the scale, which all pixels share.

    def distance(self, first: Pixel, second: Pixel) -> Length:
        """Return the straight distance between the surfaces that two pixels see."""
        pixels = np.array([first, second], float)
        points = np.array([self._point(pixel) for pixel in pixels])
        metres = float(length(points[1] - points[0]))
        # An error of the shape moves each point along its own ray.
        shifts = self._shape_deviations(pixels) * (points @ normalized(points[1] - points[0]))
        return Length(metres, math.hypot(*shifts, metres * (self.scale_deviation or 0)))

    def bore_diameter(self, through: Pixel | None = None) -> Length:
        """Return the diameter of the round tube that the camera looks along.

        It is that of the whole wall in view, or of the cross-section `through` a pixel on the wall.
        """
        height, width = self.depth.shape
        step = max(1, round(math.sqrt(np.isfinite(self.depth).sum() / WALL_SAMPLES)))
        pixels = step * pixel_grid(-(-width // step), -(-height // step)).reshape(-1, 2)
        points = self._points(pixels)
        is_wall = np.isfinite(points).all(axis=1)
        pixels, points = pixels[is_wall], points[is_wall]
        cylinder, used = _Cylinder.fit(points), np.ones(len(points), bool)
        if through is not None:
            section = self._point(np.array(through, float))
            for _ in range(2):  # The section turns with the axis.
                used = np.abs((points - section) @ cylinder.axes[2]) < cylinder.radius / 2
                cylinder = _Cylinder.fit(points[used], cylinder.axes[2])
        cylinder.check(points[used])
        # Neighbouring pixels err alike, so their number does not reduce the error.
        shape = float(np.median(self._shape_deviations(pixels[used])))
        metres = 2 * cylinder.radius
        return Length(metres, metres * math.hypot(shape, self.scale_deviation or 0))

    def _point(self, pixel: Array) -> Array:
        height, width = self.depth.shape
        place = f"the pixel {pixel[0]:g}, {pixel[1]:g}"
        if not is_inside((pixel[0], pixel[1]), width, height):
            raise MeasurementError(f"{place} lies outside the frame of {width}x{height}")
        point: Array = self._points(pixel[None])[0]
        if not np.isfinite(point).all():
            raise MeasurementError(f"{place} has no depth, or lies beyond the range")
        return point

    def _points(self, pixels: Array) -> Array:
        """Return the points of N pixels, as N x 3, with NaN for those that have none."""
        rays, depth = self.camera.unproject(pixels), _at(self.depth, pixels)
        is_known = np.isfinite(depth) & (depth > 0) & (rays[:, 2] > 0)
        return np.asarray(rays * (np.where(is_known, depth, np.nan) / rays[:, 2])[:, None])

    def _shape_deviations(self, pixels: Array) -> Array:
        """Return the deviations of N pixels' log depth, were the scale right."""
        if self.uncertainty is None:
            return np.full(len(pixels), np.nan)
        total = _at(self.uncertainty, pixels) / _at(self.depth, pixels)
        return np.asarray(np.sqrt(np.maximum(total**2 - (self.scale_deviation or 0) ** 2, 0)))


def is_inside(pixel: Pixel, width: int, height: int) -> bool:
    return -0.5 <= pixel[0] < width - 0.5 and -0.5 <= pixel[1] < height - 0.5


def _at(image: Array, pixels: Array) -> Array:
    x, y = np.floor(pixels + 0.5).astype(int).T
    return image[y, x].astype(float)


class _Cylinder(NamedTuple):
    axes: Array  # 3 x 3. Its last row is the cylinder's axis, and the others lie across it.
    centre: Array  # Where the axis passes the camera, along the first two.
    radius: float

    @classmethod
    def fit(cls, points: Array, axis: Array | None = None) -> "_Cylinder":
        """Fit N x 3 points robustly, starting from an axis or else toward the farthest of them."""
        # SciPy takes long to load.
        from scipy.optimize import least_squares

        if len(points) < FEWEST_SAMPLES:
            raise MeasurementError(NO_BORE)
        if axis is None:
            ranges = length(points)
            axis = normalized(points[ranges >= np.quantile(ranges, 0.95)].mean(axis=0))
        start = _axes_along(axis)
        size = float(np.median(length(points @ start[:2].T)))

        def cylinder(x: Array) -> "_Cylinder":
            axes = _axes_along(normalized(start[2] + x[:2] @ start[:2]), start[0])
            return cls(axes, size * x[2:4], size * math.exp(x[4]))

        found = least_squares(
            lambda x: cylinder(x).residuals(points),
            np.zeros(5),
            bounds=(-3, 3),
            loss="cauchy",
            f_scale=ROUGHNESS,
            ftol=1e-4,
            max_nfev=60,
        )
        return cylinder(found.x)

    def across(self, points: Array) -> Array:
        """Return each point's offset from the axis, as N x 2."""
        return np.asarray(points @ self.axes[:2].T - self.centre)

    def residuals(self, points: Array) -> Array:
        return np.asarray(np.log(np.maximum(length(self.across(points)) / self.radius, 1e-3)))

    def check(self, points: Array) -> None:
        residuals = np.abs(self.residuals(points))
        if np.median(residuals) > MOST_ROUGHNESS:
            raise MeasurementError("the wall in view is not a round tube")
        x, y = self.across(points[residuals < 2 * MOST_ROUGHNESS]).T
        counts, _ = np.histogram(np.arctan2(y, x), SECTORS, (-np.pi, np.pi))
        if (counts > 0.005 * len(x)).sum() < FEWEST_SECTORS:
            raise MeasurementError(NO_BORE)


def _axes_along(axis: Array, right: Array | None = None) -> Array:
    """Return three orthogonal unit vectors, of which the last is `axis`."""
    down = normalized(np.cross(axis, (1.0, 0.0, 0.0) if right is None else right))
    return np.array([np.cross(down, axis), down, axis])
