"""Takes every contender through every frame of every input, once."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tqdm import tqdm

from mde_core.evaluation.frame_table import FrameTable
from mde_core.evaluation.methods import Contender
from mde_core.evaluation.placing import Placing
from mde_core.evaluation.results import Record, Results, Sequence
from mde_core.evaluation.scorer import Scorer, score_attempts
from mde_core.io.sources.source import Input
from mde_core.utils.files.text import printable


def evaluate(
    sources: list[Input],
    contenders: list[Contender],
    table: FrameTable,
    surface: Path | None = None,
) -> Results:
    # A fault in the last input's set-up should not wait for hours. This also warms the models up.
    for source in sources:
        first = next(iter(source))
        attempts = [contender.start(source)(first) for contender in contenders]
        score_attempts(source, first, attempts)
        if surface:
            Placing(source, surface)(first, attempts)
    results = Results([Record(each.name, each.description) for each in contenders])
    total = sum(source.count for source in sources)
    with tqdm(total=total or None, unit="frame", smoothing=0.05) as bar:
        for name, source in zip(short_names([each.path for each in sources]), sources, strict=True):
            placing = Placing(source, surface) if surface else None
            _run(
                source,
                contenders,
                Scorer(Sequence(name, source), results, table, placing),
                bar.update,
            )
    return results


def short_names(paths: list[Path]) -> list[str]:
    """Enough of each path to tell them apart. The rest may name a user or a patient."""
    whole = [Path(os.path.abspath(path)) for path in paths]  # noqa: PTH100 (links keep their names)
    if len({path.name for path in whole}) == len(whole):
        return [printable(path.name) for path in whole]
    common = os.path.commonpath([path.parent for path in whole])
    return [printable(str(path.relative_to(common))) for path in whole]


def _run(
    source: Input, contenders: list[Contender], scorer: Scorer, tick: Callable[[], object]
) -> None:
    """One frame is scored while the models work on the next."""
    players = [contender.start(source) for contender in contenders]
    with ThreadPoolExecutor(1) as scoring:
        pending = scoring.submit(lambda: None)
        for item in source:
            attempts = [play(item) for play in players]
            pending.result()
            pending = scoring.submit(scorer.add, item, attempts)
            if scorer.registers:  # That holds Python's lock, which would stretch the latencies.
                pending.result()
            tick()
        pending.result()
    scorer.check_truth()
