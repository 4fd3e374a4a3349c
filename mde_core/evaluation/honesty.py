"""Whether a frame's uncertainty tells the truth about its error."""

import numpy as np

from mde_core.evaluation.metrics import has_distance, is_scored
from mde_core.utils.arrays import Array

HONESTY = ("within_two_deviations", "surest_rmse_share")
UNKNOWN = (np.nan, np.nan)
KEPT, SAMPLES = 0.8, 2**16


def score_uncertainty(depth: Array, uncertainty: Array, truth: Array) -> tuple[float, float]:
    """The share of pixels within two deviations, and the RMSE of the surest over that of all."""
    step = max(1, round((truth.size / SAMPLES) ** 0.5))
    depth, uncertainty, truth = (each[::step, ::step] for each in (depth, uncertainty, truth))
    scored = has_distance(depth) & is_scored(truth)
    error, deviation = np.abs(depth[scored] - truth[scored]), uncertainty[scored]
    if not error.any():
        return UNKNOWN
    kept = max(round(KEPT * len(error)), 1)
    surest = error[np.argpartition(deviation, kept - 1)[:kept]]
    share = np.square(surest).mean() / np.square(error).mean()
    return float((error <= 2 * deviation).mean()), float(share**0.5)
