"""Scores that need no ground truth: coverage and flicker."""

from collections import deque

import numpy as np

from mde_core.evaluation.metrics import has_distance
from mde_core.evaluation.statistics import mean
from mde_core.utils.arrays import Array

SAMPLES_ACROSS = 128


def _sampled(values: Array) -> Array:
    step = max(1, min(values.shape) // SAMPLES_ACROSS)
    return values[step // 2 :: step, step // 2 :: step].copy()


def coverage(depth: Array, picture: Array | None) -> float:
    """Return the share of the scope's picture that has a distance."""
    inside = _sampled(depth)[_sampled(picture)] if picture is not None else np.empty(0)
    return float(has_distance(inside).mean()) if inside.size else 0.0


class Flicker:
    """How far a frame's depth lies from the mean of its neighbours', so steady motion counts 0."""

    def __init__(self) -> None:
        self._logs: deque[Array] = deque(maxlen=3)

    def __call__(self, depth: Array | None) -> float:
        """Return the flicker of the three frames that end with this one. None breaks the chain."""
        sample = None if depth is None else _sampled(depth)
        if sample is None or (self._logs and self._logs[-1].shape != sample.shape):
            self._logs.clear()
        if sample is not None:
            self._logs.append(np.log(np.where(has_distance(sample), sample, np.nan)))
        if len(self._logs) < 3:
            return np.nan
        before, middle, after = self._logs
        return mean(np.abs(middle - (before + after) / 2))
