"""Runs each method on every frame of every source, and scores its predictions."""

import os
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from mde_core.evaluation.consistency.meter import ConsistencyMeter
from mde_core.evaluation.frame_table import FrameTable
from mde_core.evaluation.known import KnownLengths
from mde_core.evaluation.methods import Method, Model, Prediction
from mde_core.evaluation.metrics import Scores, mean_scores
from mde_core.evaluation.results import MethodResults, Results, Sequence
from mde_core.evaluation.scorer import Scorer, score_predictions
from mde_core.evaluation.surface import SurfaceScorer
from mde_core.evaluation.tracking import TrackScorer
from mde_core.io.sources.source import FrameSource, InputFrame
from mde_core.pipeline.ct_scaler import CtScaler
from mde_core.pipeline.estimator import DepthEstimator
from mde_core.pipeline.scale_tally import ScaleTally
from mde_core.utils.files.text import printable


class MeanScores(NamedTuple):
    """Means over frames: on all scored pixels, and on each of the paper's two masks."""

    overall: Scores
    mask: Scores
    boundary: Scores


def evaluate(
    sources: list[FrameSource],
    methods: list[Method],
    table: FrameTable,
    surface: Path | None = None,
    known: Path | None = None,
) -> Results:
    """Score the methods on the sources, and write each frame's scores to `table`.

    `surface` and `known` are files, or the names of files in each source's folder.
    """
    known_lengths = [KnownLengths(source, known) if known else None for source in sources]
    # A fault in the last input's set-up should not wait for hours. This also warms the models up.
    for source, lengths in zip(sources, known_lengths, strict=True):
        _start(source, methods)
        first, predictions = next(_predictions(source, methods))
        score_predictions(source, first, predictions)
        if surface:
            SurfaceScorer(source, surface)(first, predictions)
        if lengths:
            lengths.check_pixels(first)
        _track_scorers(source, methods)
    results = Results([MethodResults(each, _scale_tally(each, sources)) for each in methods])
    names = short_names([each.path for each in sources])
    total = sum(source.count for source in sources)
    with tqdm(total=total or None, unit="frame", smoothing=0.05) as bar:
        for name, source, lengths in zip(names, sources, known_lengths, strict=True):
            localization = SurfaceScorer(source, surface) if surface else None
            _start(source, methods)
            track_scorers = _track_scorers(source, methods)
            sequence = Sequence(name, source)
            scorer = Scorer(sequence, results, table, localization, track_scorers, lengths)
            meters = [ConsistencyMeter(source.count, _ct_scaler(each)) for each in methods]
            _run(source, methods, scorer, meters, bar.update)
            for method, meter in zip(results.methods, meters, strict=True):
                method.residuals.append(list(meter.residuals().values()))
    return results


def score_sources(estimator: DepthEstimator, sources: Collection[FrameSource]) -> MeanScores:
    """Return the mean depth errors that `evaluate` would report, without the rest of its work."""
    model, frames = Model("model", estimator), []
    total = sum(source.count for source in sources)
    with tqdm(desc="score", total=total, leave=False, unit="frame", delay=2) as bar:
        for source in sources:
            model.start(source)
            for item, predictions in _predictions(source, [model]):
                if scores := score_predictions(source, item, predictions)[0]:
                    frames.append({"overall": scores.overall, **scores.regions})
                bar.update()
    columns = ([each[name] for each in frames if name in each] for name in MeanScores._fields)
    return MeanScores(*map(mean_scores, columns))


def short_names(paths: list[Path]) -> list[str]:
    """Return enough of each path to tell them apart. The rest may name a user or a patient."""
    whole = [Path(os.path.abspath(path)) for path in paths]  # noqa: PTH100 (links keep their names)
    if len({path.name for path in whole}) == len(whole):
        return [printable(path.name) for path in whole]
    common = os.path.commonpath([path.parent for path in whole])
    return [printable(str(path.relative_to(common))) for path in whole]


def _start(source: FrameSource, methods: list[Method]) -> None:
    for method in methods:
        method.start(source)


def _scale_tally(method: Method, sources: list[FrameSource]) -> ScaleTally:
    has_poses = isinstance(method, Model) and any(source.has_tracking for source in sources)
    return ScaleTally(bool(_ct_scaler(method)), has_poses)


def _ct_scaler(method: Method) -> CtScaler | None:
    return method.estimator.ct_scaler if isinstance(method, Model) else None


def _track_scorers(source: FrameSource, methods: list[Method]) -> list[TrackScorer | None]:
    scalers = map(_ct_scaler, methods)
    return [TrackScorer(source, scaler.ct.tree) if scaler else None for scaler in scalers]


def _predictions(
    source: FrameSource, methods: list[Method]
) -> Iterator[tuple[InputFrame, list[Prediction]]]:
    for item in source:
        yield item, [method.predict(item) for method in methods]
    for method in methods:
        method.finish()


def _run(
    source: FrameSource,
    methods: list[Method],
    scorer: Scorer,
    meters: list[ConsistencyMeter],
    tick: Callable[[], object],
) -> None:
    """Score one frame while the models work on the next."""
    with ThreadPoolExecutor(1) as scoring:
        pending = scoring.submit(lambda: None)
        for item, predictions in _predictions(source, methods):
            pending.result()
            pending = scoring.submit(scorer.add, item, predictions)
            # These and registration hold Python's lock, which would stretch the latencies.
            for meter, prediction in zip(meters, predictions, strict=True):
                meter.add(prediction.frame, item.time, item.restarts)
            if scorer.scores_localization:
                pending.result()
            tick()
        pending.result()
    scorer.check_truth()
