"""Look-up tables that carry an image from one camera to another at the same pose."""

import cv2
import numpy as np

from mde_core.geometry.camera import Camera
from mde_core.utils.arrays import Array, Rectangle, pixel_grid

# Lenses are smooth: solving on a grid this fine and interpolating errs by under 0.02 px.
COARSE_SIDE = 320
NOWHERE = -16.0


def pixel_map(target: Camera, source: Camera) -> Array:
    """For each pixel of `target`, its float32 (x, y) in `source`, or NOWHERE."""
    step = -(-max(target.width, target.height) // COARSE_SIDE)
    if step == 1:
        table = source.project(target.rays()).astype(np.float32)
    else:
        # One spare cell on every side keeps the interpolation from clamping.
        columns, rows = target.width // step + 3, target.height // step + 3
        coarse_pixels = (pixel_grid(columns, rows) - 0.5) * step - 0.5
        coarse = source.project(target.unproject(coarse_pixels)).astype(np.float32)
        table = cv2.resize(coarse, (columns * step, rows * step))
        table = table[step : step + target.height, step : step + target.width].copy()
    cv2.patchNaNs(table, NOWHERE)
    return table


def bounding_box(mask: Array) -> Rectangle:
    return cv2.boundingRect(mask.view(np.uint8))


def sample_mask(mask: Array, table: Array) -> Array:
    """Whether each entry of a pixel map lands on the mask."""
    return cv2.remap(mask.view(np.uint8), table, None, cv2.INTER_NEAREST).view(bool)


def _remapped(image: Array, table: Array) -> Array:
    return cv2.remap(image, table, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)


def _window(source: Camera, target: Camera) -> Rectangle | None:
    """The part of `source` that `target` shows, if it is just that part, resized."""
    across, down = source.fx / target.fx, source.fy / target.fy
    x = round(source.cx + 0.5 - (target.cx + 0.5) * across)
    y = round(source.cy + 0.5 - (target.cy + 0.5) * down)
    width, height = round(target.width * across), round(target.height * down)
    if not (0 <= x < x + width <= source.width and 0 <= y < y + height <= source.height):
        return None
    resized = source.cropped(x, y, width, height).resized(target.width, target.height)
    return (x, y, width, height) if resized == target else None


class ImageWarp:
    """Resamples frames into a smaller camera, averaging so that fine detail does not alias."""

    MAX_SAMPLES_ACROSS = 3

    def __init__(self, source: Camera, target: Camera, content: Array) -> None:
        self._size = (target.width, target.height)
        across = int(np.clip(round(source.fx / target.fx), 1, self.MAX_SAMPLES_ACROSS))
        across = min(across, max(1, 1024 // max(self._size)))
        table = pixel_map(target.resized(target.width * across, target.height * across), source)
        # Interpolation must not reach into the border.
        interior = cv2.erode(content.view(np.uint8), np.ones((3, 3), np.uint8))
        inside = sample_mask(interior, table)
        samples = inside.reshape(target.height, across, target.width, across)
        self.valid = np.asarray(samples.all(axis=(1, 3)))
        window = _window(source, target)
        x, y, width, height = window or bounding_box(content)
        self._box, self._only_resizes = np.s_[y : y + height, x : x + width], window is not None
        self._table = table - np.array((x, y), np.float32)
        self._table[~inside] = 0

    def __call__(self, image: Array) -> Array:
        """The RGB image as the target sees it, black where not `valid`."""
        box, (rows, columns, _) = image[self._box], self._table.shape
        if self._only_resizes:
            small = self._averaged(cv2.resize(box, (columns, rows)))
        elif box.size < 18 * rows * columns:
            # OpenCV remaps four channels over twice as fast as three, which repays converting.
            dense = _remapped(cv2.cvtColor(box, cv2.COLOR_RGB2RGBA), self._table)
            small = cv2.cvtColor(self._averaged(dense), cv2.COLOR_RGBA2RGB)
        else:
            small = self._averaged(_remapped(box, self._table))
        return cv2.copyTo(small, self.valid.view(np.uint8))

    def _averaged(self, dense: Array) -> Array:
        return cv2.resize(dense, self._size, interpolation=cv2.INTER_AREA)


class DepthWarp:
    """Resamples a model's depth into another camera: NaN off the content, +Inf out of range."""

    # Resizing is far cheaper than remapping, so a large target is remapped only this finely.
    SAMPLES_PER_SOURCE_PIXEL = 3

    def __init__(self, source: Camera, target: Camera, content: Array) -> None:
        self.shape = content.shape
        x, y, width, height = bounding_box(content)
        self._box = np.s_[y : y + height, x : x + width]
        step = max(1, int(target.fx / source.fx / self.SAMPLES_PER_SOURCE_PIXEL))
        coarse_size = (-(-width // step), -(-height // step))
        table = pixel_map(target.cropped(x, y, width, height).resized(*coarse_size), source)
        self._table = None if _window(target, source) == (x, y, width, height) else table
        unseen = cv2.resize((table[..., 0] == NOWHERE).astype(np.float32), (width, height))
        invalid = ~content[self._box] | (unseen > 0)
        self._invalid = invalid.view(np.uint8)
        self._nans = np.full(invalid.shape, np.nan, np.float32) if invalid.any() else None

    def __call__(self, depth: Array, max_depth: float, out: Array | None = None) -> Array:
        """`out` holds an earlier result of this warp: only the content's box is written again."""
        if out is None:
            out, (rows, columns) = np.empty(self.shape, np.float32), self._box
            out[: rows.start] = out[rows.stop :] = np.nan
            out[rows, : columns.start] = out[rows, columns.stop :] = np.nan
        box = out[self._box]
        coarse = depth if self._table is None else _remapped(depth, self._table)
        cv2.resize(coarse, box.shape[::-1], box)
        far_rows = np.flatnonzero((coarse > max_depth).any(axis=1))
        if far_rows.size:
            top, bottom = (far_rows[[0, -1]] + (-1, 2)) * len(box) // len(coarse)
            band = box[max(top, 0) : bottom + 1]
            np.copyto(band, np.inf, where=band > max_depth)
        if self._nans is not None:
            cv2.copyTo(self._nans, self._invalid, box)
        return out
