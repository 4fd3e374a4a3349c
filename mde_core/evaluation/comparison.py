"""Which method is better, from their differences on the same frames."""

from dataclasses import dataclass

import numpy as np

from mde_core.evaluation.results import MethodResults, Results
from mde_core.evaluation.statistics import interval, mean
from mde_core.utils.arrays import Array

# column: (its sign if more is better, its name, the pixels that it is about)
COMPARED_SCORES = {
    "shared.absrel": (-1, "AbsRel", "On the pixels that every model answers"),
    "d1": (1, "δ1", "With unanswered pixels as misses"),
    "flicker": (-1, "flicker", "For steadiness, which says nothing of accuracy"),
}


@dataclass(frozen=True)
class Comparison:
    """The best method against one other, in one score. Its fields are keys of `metrics.json`."""

    score: str
    leader: str
    other: str
    lead: float
    interval: tuple[float, float] | None
    is_clear: bool  # Whether the interval leaves out a tie.
    sequences_led: int
    sequences: int
    frames: int  # Those on which every method has this score.

    def __str__(self) -> str:
        _, name, subject = COMPARED_SCORES[self.score]
        if self.lead == 0:
            return f"{subject}, {self.leader} and {self.other} tie in {name}."
        bounds = (
            "95%: {:.3g} to {:.3g}".format(*self.interval) if self.interval else "too few frames"
        )
        verdict = "is better than" if self.is_clear else "is not clearly better than"
        extent = f", and in {self.sequences_led} of {self.sequences} sequences"
        return (
            f"{subject}, {self.leader} {verdict} {self.other}: it leads by {self.lead:.3g} in "
            f"{name} ({bounds}) over {self.frames} frames{extent * (self.sequences > 1)}."
        )


def compare(results: Results) -> list[Comparison]:
    """Compare the best method with each other one. Flicker decides only where there is no truth."""
    has_truth = any(sequence.paired for sequence in results.sequences)
    scores = [score for score in COMPARED_SCORES if (score != "flicker") == has_truth]
    return [each for score in scores for each in _compare_on(score, results)]


def _compare_on(score: str, results: Results) -> list[Comparison]:
    table = COMPARED_SCORES[score][0] * np.array(
        [method.column(score) for method in results.methods], float
    )
    common = ~np.isnan(table).any(axis=0)
    if not common.any():
        return []
    table, numbers = table[:, common], results.sequence_numbers()[common]
    best = int(table.mean(axis=1).argmax())

    def against(other: MethodResults, differences: Array) -> Comparison:
        bounds = interval(differences, numbers)
        if bounds and score == "d1":  # Two shares differ by at most 1.
            bounds = max(bounds[0], -1.0), min(bounds[1], 1.0)
        by_sequence = np.bincount(numbers, differences)[np.unique(numbers)]
        return Comparison(
            score,
            results.methods[best].name,
            other.name,
            mean(differences),
            bounds,
            bounds is not None and bounds[0] > 0,
            int((by_sequence > 0).sum()),
            len(by_sequence),
            len(differences),
        )

    return [
        against(method, table[best] - table[index])
        for index, method in enumerate(results.methods)
        if index != best
    ]
