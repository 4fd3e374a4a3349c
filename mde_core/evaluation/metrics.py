"""Depth errors, with no rescaling, on pixels whose truth lies between 1 and 100 mm."""

from collections.abc import Iterable
from dataclasses import astuple, dataclass

import numpy as np

from mde_core.arrays import Array
from mde_core.units import MM

NEAREST, FARTHEST = 1 * MM, 100 * MM


@dataclass(frozen=True)
class Scores:
    d1: float  # An unanswered pixel is a miss. The errors below are over answered pixels.
    absrel: float
    rmse_mm: float
    mae_mm: float
    shape_absrel: float  # After one median scale for the frame.
    answered: float

    def __str__(self) -> str:
        return (
            f"d1 {self.d1:.3f}, AbsRel {self.absrel:.3f}, RMSE {self.rmse_mm:.2f} mm, "
            f"MAE {self.mae_mm:.2f} mm, shape AbsRel {self.shape_absrel:.3f}, "
            f"{self.answered:.1%} answered"
        )


def score_frame(depth: Array, truth: Array) -> Scores:
    """A score that the frame cannot give is NaN."""
    known = (truth > NEAREST) & (truth <= FARTHEST)
    if not known.any():
        return Scores(*[np.nan] * 6)
    answered = known & np.isfinite(depth) & (depth > 0)
    if not answered.any():
        return Scores(0.0, np.nan, np.nan, np.nan, np.nan, 0.0)
    ratio = depth[answered] / truth[answered]
    error = (depth[answered] - truth[answered]) / MM
    scale = np.median(depth[answered]) / np.median(truth[answered])
    return Scores(
        d1=float((np.maximum(ratio, 1 / ratio) < 1.25).sum() / known.sum()),
        absrel=float(np.abs(ratio - 1).mean()),
        rmse_mm=float(np.sqrt(np.square(error).mean())),
        mae_mm=float(np.abs(error).mean()),
        shape_absrel=float(np.abs(ratio / scale - 1).mean()),
        answered=float(answered.sum() / known.sum()),
    )


def mean_scores(frames: Iterable[Scores]) -> Scores:
    """Each score's mean over the frames that have it."""
    table = np.ma.masked_invalid(np.array([astuple(frame) for frame in frames]).reshape(-1, 6))
    return Scores(*np.ma.filled(table.mean(axis=0), np.nan).tolist())
