"""The image pyramid that frames are aligned by: ranges, and texture without the lamps' shading."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from mde_core.geometry.camera import Camera
from mde_core.geometry.cloud import Unprojection
from mde_core.geometry.warp import DepthWarp, ImageWarp
from mde_core.utils.arrays import Array
from mde_core.view.frame import DepthFrame
from mde_core.view.model_view import ModelView, equidistant_camera

SIDES = (64, 128)  # Coarse to fine.
FINE_BLUR, COARSE_BLUR, CONTRAST_BLUR = 0.8, 2.2, 3.0  # In pixels of each level.
FAINTEST = 0.012  # Texture of less contrast than this is mostly noise.
HIGHLIGHT = 245
NO_OFFSET = np.zeros((1, 2), np.float32)
POINTS, FEWEST_POINTS = (600, 2000), 100


def ncc(first: Array, second: Array) -> float:
    """Return the normalised cross-correlation of two textures, or 0 if they overlap too little."""
    both = ~np.isnan(first + second)
    if both.sum() < FEWEST_POINTS:
        return 0.0
    first, second = first[both], second[both]
    return float(first @ second / np.sqrt((first @ first) * (second @ second) + 1e-9))


def lengths(points: Array) -> Array:
    """Return the length of each of 3 x N points."""
    return np.sqrt(np.einsum("ij,ij->j", points, points))


def _smooth_fields(points: Array) -> Array:
    ranges = lengths(points)
    x, y = points[:2] / ranges
    return np.stack([np.log(ranges), x, y, x * x + y * y, x * y, x * x - y * y])


class RayTable:
    """An equidistant camera, with each pixel's ray and the Jacobian of its projection."""

    def __init__(self, camera: Camera) -> None:
        self.camera = camera
        self.unprojection = Unprojection(camera)
        rays, step = np.nan_to_num(self.unprojection.rays).reshape(-1, 3).astype(float), 1e-3
        stepped = np.stack([self._pixels((rays + step * axis).T) for axis in np.eye(3)])
        shift = np.moveaxis(stepped - self._pixels(rays.T), 0, -1) / step
        # Of each pixel's x and y, as its point turns about the camera and moves at a range of 1.
        jacobian = np.concatenate([np.cross(rays, shift), shift], axis=-1)
        self.jacobian = np.ascontiguousarray(jacobian.swapaxes(0, 1), np.float32)  # N x 2 x 6.

    def sample(self, image: Array, points: Array, offsets: Array = NO_OFFSET) -> Array:
        """Sample an image at points (3 x N), with a row for each pixel offset. NaN is outside."""
        x, y = self._pixels(points)[:, None] + offsets.T[..., None]
        return cv2.remap(image, x, y, cv2.INTER_LINEAR, None, cv2.BORDER_CONSTANT, (np.nan,) * 4)

    def _pixels(self, points: Array) -> Array:
        aside = np.sqrt(points[0] ** 2 + points[1] ** 2) + 1e-9
        pixels = points[:2] * (np.arctan2(aside, points[2]) / aside * self.camera.fx)
        return pixels + np.array([[self.camera.cx], [self.camera.cy]], pixels.dtype)


class Template(NamedTuple):
    """The points of a keyframe that have the most texture."""

    points: Array  # 3 x N.
    values: Array
    jacobian: Array  # 6 x N: of the values, for a small turn and a small move of the points.


class PyramidLevel:
    """A frame at one size: H x W ranges, and a band-passed texture that is NaN where unusable."""

    def __init__(self, ray_table: RayTable, grey: Array, ranges: Array, points: int) -> None:
        self.ray_table, self.ranges, self._points = ray_table, ranges, points
        usable = (np.isfinite(ranges) & (grey < HIGHLIGHT)).astype(np.float32)

        def blurred(values: Array, sigma: float) -> Array:
            size = (2 * round(2 * sigma) + 1,) * 2
            weights = cv2.GaussianBlur(usable, size, sigma) + 1e-6
            return cv2.GaussianBlur(values * usable, size, sigma) / weights

        log = cv2.log(grey + 8)
        band = blurred(log, FINE_BLUR) - blurred(log, COARSE_BLUR)
        self.texture = band / np.sqrt(blurred(band * band, CONTRAST_BLUR) + FAINTEST**2)
        # Near the border, one-sided blurs turn shading into a ring that moves with the camera.
        inner = cv2.erode(usable, np.ones((5, 5), np.uint8), borderValue=0)
        self.texture[inner == 0] = np.nan

    @cached_property
    def template(self) -> Template:
        across, down = (
            cv2.Sobel(self.texture, -1, *order, ksize=1, scale=0.5) for order in ((1, 0), (0, 1))
        )
        strength = cv2.patchNaNs(cv2.magnitude(across, down) + 0 * self.texture)
        strength[::2, ::2] = strength[1::2, 1::2] = 0  # Neighbours say nearly the same.
        # The zeros go first, since partitioning many equal values is slow.
        chosen = np.flatnonzero(strength > 0)
        if len(chosen) > self._points:
            order = np.argpartition(strength.ravel()[chosen], -self._points)
            chosen = np.sort(chosen[order[-self._points :]])
        x, y = self.ray_table.jacobian[chosen].transpose(1, 2, 0)
        jacobian = np.ascontiguousarray(across.ravel()[chosen] * x + down.ravel()[chosen] * y)
        jacobian[3:] /= self.ranges.ravel()[chosen]
        points = self.ray_table.unprojection.points_at(self.ranges, chosen)
        return Template(points, self.texture.ravel()[chosen], jacobian)


@dataclass(frozen=True)
class ImagePyramid:
    """All that the odometry keeps of a frame."""

    grey: Array  # At the finest level's size.
    levels: list[PyramidLevel]  # Coarse to fine. Their lengths are the model's own.

    def ncc(self, other: "ImagePyramid") -> float:
        """Return the NCC of the two finest textures, with no motion between them."""
        return ncc(self.levels[-1].texture.ravel(), other.levels[-1].texture.ravel())

    @cached_property
    def is_usable(self) -> bool:
        """Whether enough of the frame has both texture and range to be aligned."""
        textured = min(np.count_nonzero(np.abs(each.texture) > 1e-3) for each in self.levels)
        return bool(min(textured // 4, self.cloud.shape[1]) >= FEWEST_POINTS)

    @cached_property
    def median_range(self) -> float:
        return float(np.median(lengths(self.cloud))) if self.cloud.size else np.inf

    @cached_property
    def cloud(self) -> Array:
        """Points (3 x N) from all over the picture, whatever their texture."""
        level = self.levels[0]
        known = np.isfinite(level.ranges)
        known[::2] = known[:, ::2] = False
        return level.ray_table.unprojection.points_at(level.ranges, np.flatnonzero(known))

    def shape_modes(self, points: Array) -> Array:
        """Return smooth errors of log range, as 6 x N for 3 x N points.

        Over the whole picture, each has a mean of 0 and a deviation of 1, and so keeps the scale.
        """
        mean, deviation = self._field_moments
        return np.asarray((_smooth_fields(points) - mean) / deviation)

    @cached_property
    def cloud_modes(self) -> Array:
        return self.shape_modes(self.cloud)

    @cached_property
    def _field_moments(self) -> tuple[Array, Array]:
        fields = _smooth_fields(self.cloud)
        return fields.mean(axis=1, keepdims=True), fields.std(axis=1, keepdims=True) + 1e-3


class PyramidBuilder:
    """Builds the pyramids of all the frames that share a `ModelView`."""

    def __init__(self, view: ModelView) -> None:
        camera = equidistant_camera(*view.bounds, SIDES[-1])
        # From the network's input, since warping the full frame again would double the cost.
        self._colour_warp = ImageWarp(view.camera, camera, view.from_frame.valid)
        self._depth_warp = DepthWarp(view.camera, camera, self._colour_warp.valid)
        self._ray_tables = [RayTable(camera.resized(side, side)) for side in SIDES]

    def __call__(self, frame: DepthFrame) -> ImagePyramid:
        rgb = frame.view.from_frame(frame.rgb) if frame.view_rgb is None else frame.view_rgb
        grey = cv2.cvtColor(self._colour_warp(rgb).astype(np.float32), cv2.COLOR_RGB2GRAY)
        wall = self._depth_warp(frame.view_wall, frame.max_depth)
        ranges = self._ray_tables[-1].unprojection.ranges(wall)

        def level(ray_table: RayTable, points: int) -> PyramidLevel:
            size = (ray_table.camera.width, ray_table.camera.height)
            small_grey, small_ranges = (
                cv2.resize(each, size, interpolation=cv2.INTER_AREA) for each in (grey, ranges)
            )
            return PyramidLevel(ray_table, small_grey, small_ranges, points)

        return ImagePyramid(grey, list(map(level, self._ray_tables, POINTS)))
