"""The image pyramid that frames are aligned by: ranges, and texture without the lamps' shading."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from mde_core.geometry.camera import Camera
from mde_core.geometry.cloud import Unprojection
from mde_core.utils.arrays import Array
from mde_core.view.frame import DepthFrame
from mde_core.view.grid import Grid
from mde_core.view.model_view import ModelView, equidistant_camera

SIDES = (80, 160)  # Coarse to fine.
FINE_BLUR, COARSE_BLUR, CONTRAST_BLUR = 0.8, 2.2, 4.0  # In pixels of each level.
FAINTEST = 0.008  # Texture of less contrast than this is mostly noise.
HIGHLIGHT = 245
NO_OFFSET = np.zeros((1, 2), np.float32)
POINTS, FEWEST_POINTS = 1500, 150


def ncc(first: Array, second: Array) -> float:
    """Return the normalised cross-correlation of two textures, or 0 if they overlap too little."""
    both = ~np.isnan(first + second)
    if both.sum() < FEWEST_POINTS:
        return 0.0
    first, second = first[both], second[both]
    return float(first @ second / np.sqrt((first @ first) * (second @ second) + 1e-9))


class RayTable:
    """An equidistant camera, with each pixel's ray and the Jacobian of its projection."""

    def __init__(self, camera: Camera) -> None:
        self.camera = camera
        self.unprojection = Unprojection(camera)
        rays, step = np.nan_to_num(self.unprojection.rays).reshape(-1, 3), 1e-3
        stepped = np.stack([self._pixels((rays + step * axis).T) for axis in np.eye(3)])
        jacobian = np.moveaxis(stepped - self._pixels(rays.T.astype(float)), 1, 0) / step
        # Of a pixel's x and y with respect to its ray, as 2 x 3 x H x W.
        self.jacobian = jacobian.reshape(2, 3, camera.height, camera.width).astype(np.float32)

    def sample(self, image: Array, points: Array, offsets: Array = NO_OFFSET) -> Array:
        """Sample an image at points (3 x N), with a row for each pixel offset. NaN is outside."""
        x, y = self._pixels(points)[:, None] + offsets.T[..., None]
        return cv2.remap(image, x, y, cv2.INTER_LINEAR, None, cv2.BORDER_CONSTANT, (np.nan,) * 4)

    def _pixels(self, points: Array) -> Array:
        aside = np.sqrt(points[0] ** 2 + points[1] ** 2) + 1e-9
        pixels = points[:2] * (np.arctan2(aside, points[2]) / aside * self.camera.fx)
        return pixels + np.array([[self.camera.cx], [self.camera.cy]], pixels.dtype)


class PyramidLevel:
    """A frame at one size: H x W ranges, and a band-passed texture that is NaN where unusable."""

    def __init__(self, ray_table: RayTable, grey: Array, ranges: Array) -> None:
        self.ray_table, self.ranges = ray_table, ranges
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
    def _gradient(self) -> tuple[Array, Array]:
        across, down = (
            cv2.Sobel(self.texture, -1, *order, ksize=1, scale=0.5) for order in ((1, 0), (0, 1))
        )
        return across, down

    @cached_property
    def texture_and_gradient(self) -> Array:
        """The texture, and its gradient with respect to the ray, as four channels."""
        (across, down), jacobian = self._gradient, self.ray_table.jacobian
        return cv2.merge([self.texture, *(across * jacobian[0] + down * jacobian[1])])

    @cached_property
    def features(self) -> tuple[Array, Array]:
        """The points (3 x N) with the most texture, and their values."""
        strength = cv2.patchNaNs(cv2.magnitude(*self._gradient) + 0 * self.texture)
        strength[::2, ::2] = strength[1::2, 1::2] = 0  # Neighbours say nearly the same.
        # The zeros go first, since partitioning many equal values is slow.
        chosen = np.flatnonzero(strength > 0)
        if len(chosen) > POINTS:
            chosen = np.sort(chosen[np.argpartition(strength.ravel()[chosen], -POINTS)[-POINTS:]])
        return self.ray_table.unprojection.points_at(self.ranges, chosen), self.texture.ravel()[
            chosen
        ]


@dataclass(frozen=True)
class ImagePyramid:
    """All that the odometry keeps of a frame."""

    grey: Array  # At the finest level's size.
    levels: list[PyramidLevel]  # Coarse to fine. Their lengths are the model's own.

    def ncc(self, other: "ImagePyramid") -> float:
        """Return the NCC of the two finest textures, with no motion between them."""
        return ncc(self.levels[-1].texture.ravel(), other.levels[-1].texture.ravel())

    @cached_property
    def median_range(self) -> float:
        ranges = self.levels[0].ranges
        known = ranges[np.isfinite(ranges)]
        return float(np.median(known)) if known.size else np.inf


class PyramidBuilder:
    """Builds the pyramids of all the frames that share a `ModelView`."""

    def __init__(self, view: ModelView) -> None:
        camera = equidistant_camera(*view.bounds, SIDES[-1])
        self._grid = Grid(view, camera)
        self._ray_tables = [RayTable(camera.resized(side, side)) for side in SIDES]

    def __call__(self, frame: DepthFrame) -> ImagePyramid:
        grey = cv2.cvtColor(self._grid.colour(frame).astype(np.float32), cv2.COLOR_RGB2GRAY)
        ranges = self._ray_tables[-1].unprojection.ranges(self._grid.wall(frame))

        def level(ray_table: RayTable) -> PyramidLevel:
            size = (ray_table.camera.width, ray_table.camera.height)
            return PyramidLevel(
                ray_table,
                *(cv2.resize(each, size, interpolation=cv2.INTER_AREA) for each in (grey, ranges)),
            )

        return ImagePyramid(grey, [level(ray_table) for ray_table in self._ray_tables])
