"""What is kept of a frame to align it with others: its texture, with the lamps' shading removed."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from mde_core.geometry.camera import Camera
from mde_core.utils.arrays import Array
from mde_core.view.frame import DepthFrame
from mde_core.view.grid import Grid
from mde_core.view.model_view import ModelView, equidistant_camera

SIDES = (80, 160)  # Coarse to fine.
FINE_BLUR, COARSE_BLUR, CONTRAST_BLUR = 0.8, 2.2, 4.0  # In pixels of each level.
FAINTEST = 0.008  # Texture of less contrast than this is mostly noise.
HIGHLIGHT = 245
NO_NUDGE = np.zeros((1, 2), np.float32)
POINTS, FEWEST_POINTS = 1500, 150


def correlation(first: Array, second: Array) -> float:
    """Of two textures' values, where both have one. 0 if those are too few."""
    both = ~np.isnan(first + second)
    if both.sum() < FEWEST_POINTS:
        return 0.0
    first, second = first[both], second[both]
    return float(first @ second / np.sqrt((first @ first) * (second @ second) + 1e-9))


class Lattice:
    """An equidistant camera, and its tables."""

    def __init__(self, camera: Camera) -> None:
        self.camera = camera
        rays = np.nan_to_num(camera.rays()).astype(np.float32)
        self.rays = rays.reshape(-1, 3)
        # How x and y change with the ray, as 3 x H x W each.
        step = 1e-3
        nudged = np.stack([self._pixels((self.rays + step * axis).T) for axis in np.eye(3)])
        slopes = (nudged - self._pixels(self.rays.T.astype(float))) / step
        self.slopes = np.moveaxis(slopes, 1, 0).reshape(2, 3, *rays.shape[:2]).astype(np.float32)

    def sample(self, image: Array, points: Array, nudges: Array = NO_NUDGE) -> Array:
        """The image where points (3 x N) are seen, and NaN off its edge. A row for each nudge."""
        x, y = self._pixels(points)[:, None] + nudges.T[..., None]
        return cv2.remap(image, x, y, cv2.INTER_LINEAR, None, cv2.BORDER_CONSTANT, (np.nan,) * 4)

    def _pixels(self, points: Array) -> Array:
        aside = np.sqrt(points[0] ** 2 + points[1] ** 2) + 1e-9
        pixels = points[:2] * (np.arctan2(aside, points[2]) / aside * self.camera.fx)
        return pixels + np.array([[self.camera.cx], [self.camera.cy]], pixels.dtype)


class Level:
    """A frame at one size."""

    def __init__(self, lattice: Lattice, grey: Array, ranges: Array) -> None:
        self.lattice, self.ranges = lattice, ranges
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
    def target(self) -> Array:
        """The texture, and its gradient with respect to the ray, as four channels."""
        (across, down), slopes = self._gradient, self.lattice.slopes
        return cv2.merge([self.texture, *(across * slopes[0] + down * slopes[1])])

    @cached_property
    def features(self) -> tuple[Array, Array]:
        """The points (3 x N) with the most texture, and their values."""
        strength = np.nan_to_num(cv2.magnitude(*self._gradient) + 0 * self.texture)
        strength[::2, ::2] = strength[1::2, 1::2] = 0  # Neighbours say nearly the same.
        chosen = np.argpartition(strength.ravel(), -POINTS)[-POINTS:]
        chosen = np.sort(chosen[strength.ravel()[chosen] > 0])
        points = self.lattice.rays[chosen].T * self.ranges.ravel()[chosen]
        return np.ascontiguousarray(points), self.texture.ravel()[chosen]


@dataclass(frozen=True)
class Sight:
    grey: Array
    levels: list[Level]  # Coarse to fine. Their lengths are the model's own.

    def likeness(self, other: "Sight") -> float:
        """Of the two as they lie, with no motion between them."""
        return correlation(self.levels[-1].texture.ravel(), other.levels[-1].texture.ravel())

    @cached_property
    def typical_range(self) -> float:
        ranges = self.levels[0].ranges
        known = ranges[np.isfinite(ranges)]
        return float(np.median(known)) if known.size else np.inf


class Eye:
    """Makes the sights of one view's frames."""

    def __init__(self, view: ModelView) -> None:
        camera = equidistant_camera(*view.bounds, SIDES[-1])
        self._grid = Grid(view, camera)
        self._lattices = [Lattice(camera.resized(side, side)) for side in SIDES]
        forward = self._lattices[-1].rays[:, 2].reshape(SIDES[-1], -1)
        self._range_per_depth = 1 / np.where(forward > 0, forward, np.nan)

    def __call__(self, frame: DepthFrame) -> Sight:
        grey = cv2.cvtColor(self._grid.colour(frame).astype(np.float32), cv2.COLOR_RGB2GRAY)
        ranges = self._grid.depth(frame) * self._range_per_depth

        def level(lattice: Lattice) -> Level:
            size = (lattice.camera.width, lattice.camera.height)
            return Level(
                lattice,
                *(cv2.resize(each, size, interpolation=cv2.INTER_AREA) for each in (grey, ranges)),
            )

        return Sight(grey, [level(lattice) for lattice in self._lattices])
