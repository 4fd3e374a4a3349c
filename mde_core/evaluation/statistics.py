"""95% intervals for means over frames. Frames of one sequence are alike, so sequences count."""

import numpy as np

from mde_core.utils.arrays import Array

BLOCKS, FEWEST_FRAMES = 5, 10
# Student's t at 97.5%, for 1 to 9 degrees of freedom.
STUDENT = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262)


def mean(values: Array) -> float:
    """Over the frames that have a value."""
    known = values[~np.isnan(values)]
    return float(known.mean(dtype=float)) if known.size else np.nan


def interval(values: Array, sequences: Array) -> tuple[float, float] | None:
    """From the spread between sequences, or between the stretches of a single one."""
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
    reach = _student(degrees) * np.sqrt((count - 1) / count * np.square(shifts).sum())
    return float(centre - reach), float(centre + reach)


def _student(degrees: int) -> float:
    if degrees <= len(STUDENT):
        return STUDENT[degrees - 1]
    return 1.96 + 2.372 / degrees + 3.1 / degrees**2
