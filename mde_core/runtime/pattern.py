"""A drawn, tube-like frame, for warming up, timing and comparing backends without any data."""

import cv2
import numpy as np

from mde_core.utils.arrays import Array


def tube_pattern(width: int, height: int, phase: float = 0.0, round_border: bool = False) -> Array:
    x = (np.arange(width, dtype=np.float32) - (width - 1) / 2) / (min(width, height) / 2)
    y = (np.arange(height, dtype=np.float32) - (height - 1) / 2)[:, None] / (min(width, height) / 2)
    radius = np.hypot(x - np.float32(0.2 * np.cos(phase)), y - np.float32(0.2 * np.sin(phase)))
    level = (0.08 + 0.9 * np.tanh(1.4 * radius)) * (1 + 0.05 * np.sin(6 / (radius + 0.15) + phase))
    if round_border:
        level *= np.hypot(x, y) <= 1
    return cv2.merge([(level * peak).astype(np.uint8) for peak in (230, 150, 140)])
