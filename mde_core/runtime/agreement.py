"""How far one run of a model is from its fp32 depth, and how far it may be."""

import math
from dataclasses import dataclass

import numpy as np

from mde_core.model.card import Precision
from mde_core.utils.arrays import Array
from mde_core.utils.errors import ModelError
from mde_core.utils.units import MM

MEAN_LIMITS: dict[Precision, float] = {"fp32": 0.0002, "fp16": 0.005, "int8": 0.02}
TAIL_FACTOR = 5  # The limit at the 99th percentile, over that on the mean.


@dataclass(frozen=True)
class Agreement:
    mean: float  # As shares of the depth.
    tail: float
    worst: float
    mean_mm: float
    tail_mm: float

    @classmethod
    def between(cls, depth: Array, exact: Array, valid: Array) -> "Agreement":
        if not np.isfinite(depth).all():
            return cls(*[math.inf] * 5)
        error = np.abs(depth[valid] - exact[valid])
        share = error / np.maximum(exact[valid], 1e-9)
        return cls(*_mean_and_tail(share), float(share.max()), *_mean_and_tail(error / MM))

    def share_of_limit(self, precision: Precision) -> float:
        # In fp32, no pixel has a reason to differ.
        tail = self.worst if precision == "fp32" else self.tail
        return max(self.mean, tail / TAIL_FACTOR) / MEAN_LIMITS[precision]

    def require(self, precision: Precision, what: str, advice: str) -> None:
        if math.isinf(self.mean):
            raise ModelError(f"{what} gives depth that is not finite; {advice}")
        if not self.share_of_limit(precision) <= 1:
            limit = 100 * MEAN_LIMITS[precision]
            raise ModelError(
                f"{what} is off the fp32 depth by {self} ({self.worst:.3%} at worst), and the "
                f"limits for {precision} are {limit:g}% and {TAIL_FACTOR * limit:g}%; {advice}"
            )

    def __str__(self) -> str:
        return (
            f"{self.mean:.3%} ({self.mean_mm:.3f} mm) on average and "
            f"{self.tail:.3%} ({self.tail_mm:.3f} mm) at the 99th percentile"
        )


def _mean_and_tail(errors: Array) -> tuple[float, float]:
    return float(errors.mean()), float(np.percentile(errors, 99))
