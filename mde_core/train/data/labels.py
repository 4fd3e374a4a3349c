"""Carries labels into the model's view."""

from functools import lru_cache

import cv2
import numpy as np

from mde_core.geometry.warp import pixel_map, sample_mask
from mde_core.utils.arrays import Array
from mde_core.view.model_view import ModelView

# Neighbouring labels further apart than this ratio lie on two surfaces.
DEPTH_EDGE = 1.25


def resample_label(depth: Array, view: ModelView) -> Array:
    """Interpolate within one surface only. At edges and holes, take the nearest label."""
    table = _table(view)
    known = np.where(view.content & np.isfinite(depth), depth, np.float32(0))
    kernel = np.ones((3, 3), np.uint8)
    smooth = cv2.dilate(known, kernel) < DEPTH_EDGE * cv2.erode(known, kernel)
    nearest = cv2.remap(known, table, None, cv2.INTER_NEAREST)
    linear = cv2.remap(known, table, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
    label = np.where(sample_mask(smooth, table), linear, nearest)
    return np.where(label > 0, label, np.nan)


def resample_region(region: Array, view: ModelView) -> Array:
    return sample_mask(region, _table(view))


@lru_cache(maxsize=32)
def _table(view: ModelView) -> Array:
    return pixel_map(view.camera, view.source)
