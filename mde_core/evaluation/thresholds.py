"""Limits on scores, for a lab's CI."""

import math
from dataclasses import dataclass
from typing import Any

from mde_core.evaluation import known, tracking
from mde_core.evaluation.consistency.meter import Consistency
from mde_core.evaluation.results import REGIONS, SCORES, UNCERTAINTY

FIGURES = (
    "coverage",
    "flicker",
    "false_surface_share",
    "rejected_share",
    "pose_scaled_share",
    "ct_scaled_share",
    "position_error_mm",
    "position_error_p95_mm",
    "angle_error_deg",
    "latency_ms",
    "latency_p95_ms",
    *UNCERTAINTY,
    *Consistency._fields,
    *(f"tracking.{name}" for name in tracking.FIGURES),
    *(f"known.{name}" for name in known.FIGURES),
)
MOST_REJECTED, LEAST_ANSWERED = 0.05, 0.8
NAMES = {*SCORES, *FIGURES, *(f"{region}.{score}" for region in REGIONS for score in SCORES)}


@dataclass(frozen=True)
class Threshold:
    name: str
    limit: float
    is_maximum: bool
    is_default: bool = False

    @classmethod
    def parse(cls, text: str, is_maximum: bool) -> "Threshold":
        name, _, number = (part.strip() for part in text.lower().partition("="))
        if name not in NAMES:
            raise ValueError(
                f"expected NAME=VALUE, with one of {', '.join((*SCORES, *FIGURES))}, or a score "
                f"after a region, as in boundary.rmse_mm; not {text!r}"
            )
        if not math.isfinite(limit := float(number)):
            raise ValueError(f"the limit of {name} must be finite")
        return cls(name, limit, is_maximum)

    def failure(self, model: dict[str, Any]) -> str | None:
        """Return how a model misses this limit, or None. A missing score misses it too."""
        region, _, score = self.name.rpartition(".")
        value = ((model[region] or {}) if region else model).get(score, math.nan)
        if value <= self.limit if self.is_maximum else value >= self.limit:
            return None
        if math.isnan(value):
            return f"{model['model']} has no {self.name} on these inputs"
        side = "above" if self.is_maximum else "below"
        option = f"--{'max' if self.is_maximum else 'min'} {self.name}=VALUE"
        note = f" (the default limit; {option} changes it)" * self.is_default
        return f"{model['model']} has {self.name} {value:.4g}, which is {side} {self.limit:g}{note}"


def with_defaults(given: list[Threshold], model: dict[str, Any]) -> list[Threshold]:
    """Add limits on what is left unanswered, since the errors cover only what is answered."""
    if not given:
        return []
    named = {each.name for each in given}
    # A user who allows more rejected frames allows for their pixels too.
    rejected = model["rejected_share"] if "rejected_share" in named else 0.0
    defaults = [Threshold("rejected_share", MOST_REJECTED, is_maximum=True, is_default=True)]
    if model["scored_frames"]:
        floor = LEAST_ANSWERED * (1 - rejected)
        defaults.append(Threshold("answered", floor, is_maximum=False, is_default=True))
    if model["known"]:
        defaults.append(Threshold("known.answered", LEAST_ANSWERED, False, is_default=True))
    return given + [each for each in defaults if each.name not in named]
