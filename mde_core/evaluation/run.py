"""Takes every contender through every frame of every input, once."""

import os
from collections.abc import Callable
from functools import cache, partial, reduce
from pathlib import Path

import numpy as np
from tqdm import tqdm

from mde_core.arrays import Array
from mde_core.errors import InputError
from mde_core.evaluation.contenders import Attempt, Contender, on_grid
from mde_core.evaluation.frame_table import FrameTable
from mde_core.evaluation.gallery import Snapshot
from mde_core.evaluation.metrics import FrameScores, has_distance, is_scored, score_in_detail
from mde_core.evaluation.results import Record, Results, Sequence, row_of
from mde_core.evaluation.steadiness import Flicker, coverage
from mde_core.io.source import Input, InputFrame, Truth
from mde_core.io.text import printable

DOUBTFUL_FRAMES = 300  # With truth on so many frames and no wall in range, its unit is wrong.


def evaluate(sources: list[Input], contenders: list[Contender], table: FrameTable) -> Results:
    # A fault in the last input's set-up should not wait for hours. This also warms the models up.
    for source in sources:
        first = next(iter(source))
        _score(source, first, [contender.start(source)(first) for contender in contenders])
    results = Results([Record(each.name, each.description) for each in contenders])
    total = sum(source.count for source in sources)
    with tqdm(total=total or None, unit="frame", smoothing=0.05) as bar:
        for name, source in zip(short_names([each.path for each in sources]), sources, strict=True):
            results.sequences.append(Sequence(name, source))
            _evaluate_sequence(results, contenders, table, bar.update)
    return results


def short_names(paths: list[Path]) -> list[str]:
    """Enough of each path to tell them apart. The rest may name a user or a patient."""
    whole = [Path(os.path.abspath(path)) for path in paths]  # noqa: PTH100 (links keep their names)
    if len({path.name for path in whole}) == len(whole):
        return [printable(path.name) for path in whole]
    common = os.path.commonpath([path.parent for path in whole])
    return [printable(str(path.relative_to(common))) for path in whole]


def _evaluate_sequence(
    results: Results, contenders: list[Contender], table: FrameTable, tick: Callable[[], object]
) -> None:
    sequence = results.sequences[-1]
    source = sequence.source
    players = [contender.start(source) for contender in contenders]
    flickers = [Flicker() for _ in contenders]
    has_walls = False
    for item in source:
        attempts = [play(item) for play in players]
        all_scores = _score(source, item, attempts)
        snapshot = cache(partial(_snapshot, len(results.names), item, attempts))
        for record, flicker, attempt, scores in zip(
            results.records, flickers, attempts, all_scores, strict=True
        ):
            if item.restarts:
                flicker(None)
            unsteadiness = flicker(attempt.depth)
            covered = np.nan if attempt.depth is None else coverage(attempt.depth, attempt.picture)
            row = row_of(scores, covered, unsteadiness, attempt.latency_ms)
            record.add(attempt, scores, row)
            table.add(record.name, sequence.name, item, attempt, row)
            if scores:
                record.by_error.offer(scores.overall.absrel, snapshot)
            if attempt.outcome == "answered" and not record.by_error:
                record.by_flicker.offer(unsteadiness, snapshot)
        results.names.append(printable(item.name))
        results.seconds.append(np.nan if item.seconds is None else item.seconds)
        sequence.frames += 1
        sequence.paired += item.truth is not None
        has_walls = has_walls or bool(item.truth and is_scored(item.truth.depth).any())
        if sequence.paired == DOUBTFUL_FRAMES:
            _require_walls(source, has_walls)
        tick()
    if source.truth_count:
        _require_walls(source, has_walls)


def _score(source: Input, item: InputFrame, attempts: list[Attempt]) -> list[FrameScores | None]:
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


def _require_walls(source: Input, has_walls: bool) -> None:
    if not has_walls:
        causes = source.problems() or [
            "which unit is it in? A bag's 32FC1 must be metres, and its 16UC1 millimetres"
        ]
        raise InputError(
            f"{source.path}: no true depth lies between 1 and 100 mm; {'; '.join(causes)}"
        )
