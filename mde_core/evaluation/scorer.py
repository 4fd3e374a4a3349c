"""Scores the frames of one sequence, and enters them into the results."""

from functools import cache, partial, reduce

import numpy as np

from mde_core.evaluation.frame_table import FrameTable
from mde_core.evaluation.gallery import Snapshot
from mde_core.evaluation.known import KnownLengths, MeasuredLength
from mde_core.evaluation.methods import Prediction
from mde_core.evaluation.metrics import (
    FlickerMeter,
    FrameScores,
    UncertaintyScores,
    coverage,
    has_distance,
    is_scored,
    score_in_detail,
    score_uncertainty,
)
from mde_core.evaluation.results import Results, Sequence, row_of
from mde_core.evaluation.surface import LocalizationErrors, SurfaceScorer
from mde_core.evaluation.tracking import TrackScorer
from mde_core.io.depth_unit import DepthStatistics
from mde_core.io.sources.labels import on_grid
from mde_core.io.sources.source import FrameSource, InputFrame, Truth
from mde_core.utils.arrays import Array
from mde_core.utils.errors import InputError
from mde_core.utils.files.text import printable

MAX_FRAMES_WITHOUT_WALL = 300  # With no wall in range in so many, the truth's unit is wrong.


class Scorer:
    def __init__(
        self,
        sequence: Sequence,
        results: Results,
        table: FrameTable,
        localization: SurfaceScorer | None,
        track_scorers: list[TrackScorer | None],
        known: KnownLengths | None = None,
    ) -> None:
        """`track_scorers` holds one for each method that has a CT."""
        self._track_scorers = track_scorers
        for method, scorer in zip(results.methods, track_scorers, strict=True):
            method.tracks += [scorer.track] if scorer else []
        self._known = known
        self._measured = [
            [MeasuredLength(sequence.name, row) for row in (known.rows if known else ())]
            for _ in results.methods
        ]
        for method, lengths in zip(results.methods, self._measured, strict=True):
            method.known += lengths
        results.sequences.append(sequence)
        self._sequence, self._results, self._table = sequence, results, table
        self._flicker_meters = [FlickerMeter() for _ in results.methods]
        self._localization, self._has_walls = localization, False
        self._truth_statistics = DepthStatistics()
        self.scores_localization = localization is not None

    def add(self, item: InputFrame, predictions: list[Prediction]) -> None:
        sequence, results = self._sequence, self._results
        all_scores = score_predictions(sequence.source, item, predictions)
        all_errors = [LocalizationErrors()] * len(predictions)
        if self._localization:
            all_errors = self._localization(item, predictions)
        snapshot = cache(partial(_snapshot, len(results.names), item, predictions))
        for index, (method, prediction) in enumerate(
            zip(results.methods, predictions, strict=True)
        ):
            meter, scores = self._flicker_meters[index], all_scores[index]
            track_scorer, found = self._track_scorers[index], prediction.localization
            tracked = track_scorer.add(item, found) if track_scorer and found else None
            if self._known:
                self._known.measure(item, prediction, self._measured[index])
            if item.restarts:
                meter(None)
            depth = prediction.depth
            flicker = meter(depth)
            covered = np.nan if depth is None else coverage(depth, prediction.picture)
            uncertainty = _uncertainty_scores(item.truth, prediction)
            latency, errors = prediction.latency_ms, all_errors[index]
            row = row_of(scores, covered, flicker, latency, errors, uncertainty, tracked)
            method.add(prediction, scores, row)
            self._table.add(method.name, sequence.name, item, prediction, row)
            if scores:
                method.by_error.offer(scores.overall.absrel, snapshot)
            if not method.by_error:
                method.by_flicker.offer(flicker, snapshot)
        results.names.append(printable(item.name))
        results.seconds.append(np.nan if item.seconds is None else item.seconds)
        sequence.frames += 1
        if item.truth:
            sequence.paired += 1
            self._has_walls = self._has_walls or bool(is_scored(item.truth.depth).any())
            if sequence.source.unchecked_unit:
                self._truth_statistics.add(item.truth.depth)
            if sequence.paired == MAX_FRAMES_WITHOUT_WALL:
                self._require_walls()

    def check_truth(self) -> None:
        """Refuse a sequence whose truth, taken as a whole, cannot be in the unit it is read in."""
        self._require_walls()
        if (source := self._sequence.source).unchecked_unit:
            self._truth_statistics.check(source.path, source.unchecked_unit)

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


def score_predictions(
    source: FrameSource, item: InputFrame, predictions: list[Prediction]
) -> list[FrameScores | None]:
    """Score each prediction on the truth's grid. One with no truth or no depth gives None."""
    if (truth := item.truth) is None:
        return [None] * len(predictions)
    what = f"{source.path}, frame {item.name}: the image and its truth"
    depths = [
        None if each.depth is None else on_grid(each.depth, truth.depth.shape, what)
        for each in predictions
    ]
    regions = _regions(truth, depths, what)
    return [
        None if each is None else score_in_detail(each, truth.depth, regions) for each in depths
    ]


def _uncertainty_scores(truth: Truth | None, prediction: Prediction) -> UncertaintyScores:
    if truth is None or prediction.depth is None or prediction.uncertainty is None:
        return UncertaintyScores()
    depth, uncertainty = (
        on_grid(each, truth.depth.shape, "the image and its truth")
        for each in (prediction.depth, prediction.uncertainty)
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


def _snapshot(row: int, item: InputFrame, predictions: list[Prediction]) -> Snapshot:
    picture = next(each.picture for each in predictions if each.picture is not None)
    truth = item.truth.depth if item.truth else None
    return Snapshot.of(row, item.rgb, picture, truth, [each.depth for each in predictions])
