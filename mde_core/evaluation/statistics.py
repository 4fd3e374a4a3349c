"""Statistics of a score over frames. NaN stands for a frame that lacks the score."""

import numpy as np

from mde_core.utils.arrays import Array

BLOCKS, FEWEST_FRAMES = 5, 10


def mean(values: Array) -> float:
    """Return the mean of the values that are not NaN."""
    known = values[~np.isnan(values)]
    return float(known.mean(dtype=float)) if known.size else np.nan


def percentile(values: Array, rank: float) -> float:
    """Return a percentile, from 0 to 100, of the values that are not NaN."""
    known = values[~np.isnan(values)]
    return float(np.percentile(known, rank)) if known.size else np.nan


def interval(values: Array, sequences: Array) -> tuple[float, float] | None:
    """Return the 95% confidence interval of the mean, given each value's sequence number.

    Frames of one sequence are alike, so the interval comes from the spread between sequences, or
    between the stretches of a single one. With too few frames there is none.
    """
    # SciPy takes long to load. This is the quantile of Student's t.
    from scipy.special import stdtrit

    known = ~np.isnan(values)
    values, groups = (
        values[known].astype(float),
        np.unique(sequences[known], return_inverse=True)[1],
    )
    if not groups.any():
        if len(values) < FEWEST_FRAMES:
            return None
        groups = np.arange(len(values)) * BLOCKS // len(values)
    centre, shares = values.mean(), np.bincount(groups) / len(values)
    residuals = np.bincount(groups, values - centre) / len(values)
    # A jackknife over the groups. Where one holds most of the frames, they count as fewer.
    count, shifts = len(shares), residuals / (1 - shares)
    degrees = max(1, round(1 / np.square(shares).sum()) - 1)
    margin = stdtrit(degrees, 0.975) * np.sqrt((count - 1) / count * np.square(shifts).sum())
    return float(centre - margin), float(centre + margin)
