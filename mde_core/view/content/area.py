"""The content area: the part of a frame that shows the scope's picture."""

from dataclasses import dataclass

import numpy as np

from mde_core.utils.arrays import Array

Line = tuple[float, float, float]  # (a, b, c) with a^2 + b^2 = 1: content has a x + b y < c.
# Centre, and radii along x and y, which differ where pixels are not square.
Circle = tuple[float, float, float, float]
Box = tuple[float, float, float, float]  # Left, top, right and bottom edges.


@dataclass(frozen=True)
class ContentArea:
    """A box, less its cut corners and whatever lies outside a circle, in pixel coordinates."""

    box: Box
    cuts: tuple[Line, ...] = ()
    circle: Circle | None = None

    @classmethod
    def whole(cls, width: int, height: int) -> "ContentArea":
        return cls((-0.5, -0.5, width - 0.5, height - 0.5))

    def clearance(self, x: Array, y: Array) -> Array:
        """The signed distance of each point to the border, in pixels, negative outside."""
        left, top, right, bottom = self.box
        free = np.minimum(np.minimum(x - left, right - x), np.minimum(y - top, bottom - y))
        for a, b, c in self.cuts:
            free = np.minimum(free, c - a * x - b * y)
        if self.circle:
            cx, cy, rx, ry = self.circle
            free = np.minimum(free, rx - np.sqrt((x - cx) ** 2 + ((y - cy) * (rx / ry)) ** 2))
        return free

    def mask(self, width: int, height: int) -> Array:
        """An H x W bool array that is true on the pixels that lie wholly inside."""
        x, y = np.arange(width, dtype=np.float32), np.arange(height, dtype=np.float32)
        return self.clearance(x[None], y[:, None]) > 0.45
