"""Scores the frames of one sequence, and enters them into the results."""

from functools import cache, partial, reduce

import numpy as np

from mde_core.evaluation.frame_table import FrameTable
from mde_core.evaluation.gallery import Snapshot
from mde_core.evaluation.honesty import UNKNOWN, score_uncertainty
from mde_core.evaluation.methods import Attempt, on_grid
from mde_core.evaluation.metrics import FrameScores, has_distance, is_scored, score_in_detail
from mde_core.evaluation.placing import UNPLACED, Placing
from mde_core.evaluation.results import Results, Sequence, row_of
from mde_core.evaluation.steadiness import Flicker, coverage
from mde_core.io.depth_unit import DepthSurvey
from mde_core.io.sources.source import Input, InputFrame, Truth
from mde_core.utils.arrays import Array
from mde_core.utils.errors import InputError
from mde_core.utils.files.text import printable

DOUBTFUL_FRAMES = 300  # With truth on so many frames and no wall in range, its unit is wrong.


class Scorer:
    def __init__(
        self, sequence: Sequence, results: Results, table: FrameTable, placing: Placing | None
    ) -> None:
        results.sequences.append(sequence)
        self._sequence, self._results, self._table = sequence, results, table
        self._flickers = [Flicker() for _ in results.records]
        self._placing, self._has_walls = placing, False
        self._survey = DepthSurvey()
        self.registers = placing is not None

    def add(self, item: InputFrame, attempts: list[Attempt]) -> None:
        sequence, results = self._sequence, self._results
        all_scores = score_attempts(sequence.source, item, attempts)
        placed = self._placing(item, attempts) if self._placing else [UNPLACED] * len(attempts)
        snapshot = cache(partial(_snapshot, len(results.names), item, attempts))
        for record, flicker, attempt, scores, errors in zip(
            results.records, self._flickers, attempts, all_scores, placed, strict=True
        ):
            if item.restarts:
                flicker(None)
            unsteadiness = flicker(attempt.depth)
            covered = np.nan if attempt.depth is None else coverage(attempt.depth, attempt.picture)
            honesty = _honesty(item.truth, attempt)
            row = row_of(scores, covered, unsteadiness, attempt.latency_ms, errors, honesty)
            record.add(attempt, scores, row)
            self._table.add(record.name, sequence.name, item, attempt, row)
            if scores:
                record.by_error.offer(scores.overall.absrel, snapshot)
            if not record.by_error:
                record.by_flicker.offer(unsteadiness, snapshot)
        results.names.append(printable(item.name))
        results.seconds.append(np.nan if item.seconds is None else item.seconds)
        sequence.frames += 1
        if item.truth:
            sequence.paired += 1
            self._has_walls = self._has_walls or bool(is_scored(item.truth.depth).any())
            if sequence.source.unchecked_unit:
                self._survey.add(item.truth.depth)
            if sequence.paired == DOUBTFUL_FRAMES:
                self._require_walls()

    def check_truth(self) -> None:
        """Refuse a sequence whose truth, taken as a whole, cannot be in the unit it is read in."""
        self._require_walls()
        if (source := self._sequence.source).unchecked_unit:
            self._survey.check(source.path, source.unchecked_unit)

    def _require_walls(self) -> None:
        source = self._sequence.source
        if source.truth_count and not self._has_walls:
            causes = source.problems() or [
                "which unit is it in? A bag's 32FC1 is read as metres and its 16UC1 as "
                "millimetres, unless --depth-unit says otherwise"
            ]
            raise InputError(
                f"{source.path}: no true depth lies between 1 and 100 mm; {'; '.join(causes)}"
            )


def score_attempts(
    source: Input, item: InputFrame, attempts: list[Attempt]
) -> list[FrameScores | None]:
    if (truth := item.truth) is None:
        return [None] * len(attempts)
    what = f"{source.path}, frame {item.name}: the image and its truth"
    depths = [
        None if each.depth is None else on_grid(each.depth, truth.depth.shape, what)
        for each in attempts
    ]
    regions = _regions(truth, depths, what)
    return [
        None if each is None else score_in_detail(each, truth.depth, regions) for each in depths
    ]


def _honesty(truth: Truth | None, attempt: Attempt) -> tuple[float, float]:
    if truth is None or attempt.depth is None or attempt.uncertainty is None:
        return UNKNOWN
    depth, uncertainty = (
        on_grid(each, truth.depth.shape, "the image and its truth")
        for each in (attempt.depth, attempt.uncertainty)
    )
    return score_uncertainty(depth, uncertainty, truth.depth)


def _regions(truth: Truth, depths: list[Array | None], what: str) -> dict[str, Array]:
    masks = {"mask": truth.mask, "boundary": truth.boundary}
    regions = {
        name: on_grid(mask, truth.depth.shape, what)
        for name, mask in masks.items()
        if mask is not None
    }
    given = [depth for depth in depths if depth is not None]
    if len(given) == len(depths) > 1:
        regions["shared"] = reduce(np.logical_and, map(has_distance, given))
    return regions


def _snapshot(row: int, item: InputFrame, attempts: list[Attempt]) -> Snapshot:
    picture = next(each.picture for each in attempts if each.picture is not None)
    truth = item.truth.depth if item.truth else None
    return Snapshot.of(row, item.rgb, picture, truth, [each.depth for each in attempts])
