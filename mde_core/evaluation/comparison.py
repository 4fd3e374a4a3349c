"""Which contender is better, from their differences on the same frames."""

from dataclasses import dataclass

import numpy as np

from mde_core.evaluation.results import Record, Results
from mde_core.evaluation.statistics import interval, mean
from mde_core.utils.arrays import Array

# column: (its sign if more is better, its name, the pixels that it is about)
QUESTIONS = {
    "shared.absrel": (-1, "AbsRel", "On the pixels that every model answers"),
    "d1": (1, "δ1", "With unanswered pixels as misses"),
    "flicker": (-1, "flicker", "For steadiness, which says nothing of accuracy"),
}


@dataclass(frozen=True)
class Lead:
    score: str
    leader: str
    other: str
    lead: float
    interval: tuple[float, float] | None
    is_clear: bool  # Whether the interval leaves out a tie.
    sequences_led: int
    sequences: int
    frames: int  # Those on which every contender has this score.

    def __str__(self) -> str:
        _, name, subject = QUESTIONS[self.score]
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


def compare(results: Results) -> list[Lead]:
    """The best against each of the others. Flicker decides only where there is no truth."""
    has_truth = any(sequence.paired for sequence in results.sequences)
    scores = [score for score in QUESTIONS if (score != "flicker") == has_truth]
    return [lead for score in scores for lead in _leads(score, results)]


def _leads(score: str, results: Results) -> list[Lead]:
    table = QUESTIONS[score][0] * np.array(
        [record.column(score) for record in results.records], float
    )
    common = ~np.isnan(table).any(axis=0)
    if not common.any():
        return []
    table, numbers = table[:, common], results.sequence_numbers()[common]
    best = int(table.mean(axis=1).argmax())

    def lead_over(other: Record, differences: Array) -> Lead:
        bounds = interval(differences, numbers)
        if bounds and score == "d1":  # Two shares differ by at most 1.
            bounds = max(bounds[0], -1.0), min(bounds[1], 1.0)
        by_sequence = np.bincount(numbers, differences)[np.unique(numbers)]
        return Lead(
            score,
            results.records[best].name,
            other.name,
            mean(differences),
            bounds,
            bounds is not None and bounds[0] > 0,
            int((by_sequence > 0).sum()),
            len(by_sequence),
            len(differences),
        )

    return [
        lead_over(record, table[best] - table[index])
        for index, record in enumerate(results.records)
        if index != best
    ]
