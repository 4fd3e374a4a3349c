"""The content of `metrics.json` (docs/evaluation.md). NaN stands for null."""

from collections import Counter
from itertools import pairwise
from typing import Any

import numpy as np

from mde_core.evaluation.comparison import compare
from mde_core.evaluation.honesty import HONESTY
from mde_core.evaluation.metrics import BAND_EDGES_MM
from mde_core.evaluation.results import PLACING, REGIONS, SCORES, Record, Results, Sequence
from mde_core.evaluation.statistics import interval, mean
from mde_core.utils.arrays import Array
from mde_core.utils.files.text import printable

FORMAT_VERSION = 1
UNREADABLE = "the frame is lost, damaged or malformed"
SHARES = ("d1", "d2", "d3", "answered")
STRETCH, STRETCHES = 30, 3  # The most frames in a stretch, and how many of the worst are listed.
Summary = dict[str, Any]


def summarise(results: Results, tolerance: float) -> Summary:
    models = [_model(record, results) for record in results.records]
    return {
        "format_version": FORMAT_VERSION,
        **models[0],
        "tolerance_ms": tolerance * 1e3,
        "inputs": [_input(sequence) for sequence in results.sequences],
        "models": models,
        "comparison": compare(results),
    }


def figure(value: float, spec: str) -> str:
    return "n/a" if np.isnan(value) else format(value, spec)


def _model(record: Record, results: Results) -> Summary:
    numbers = results.sequence_numbers()
    everything = slice(None)
    regions = {name: _scores(record, f"{name}.", everything, numbers) for name in REGIONS}
    unreadable = sum(sequence.source.unreadable for sequence in results.sequences)
    rejections = record.rejections + Counter({UNREADABLE: unreadable})
    beyond, false = (
        int(np.nansum(record.column(name), dtype=float))
        for name in ("beyond_range_pixels", "false_surface_pixels")
    )
    return {
        "model": record.name,
        "description": record.description,
        **_part(record, everything, numbers),
        **{name: scores if scores["scored_frames"] else None for name, scores in regions.items()},
        "by_distance": _bands(record),
        "beyond_range_pixels": beyond,
        "false_surface_pixels": false,
        "false_surface_share": false / beyond if beyond else np.nan,
        **{name: mean(record.column(name)) for name in HONESTY},
        "rejected_frames": rejections.total(),
        "rejected_share": rejections.total() / (len(numbers) + unreadable),
        "rejections": dict(rejections.most_common()),
        "pose_scaled_share": record.pose_scaled / len(numbers),
        "latency_ms": _percentile(record.column("latency_ms"), 50),
        "latency_p95_ms": _percentile(record.column("latency_ms"), 95),
        **{name: _percentile(record.column(name), 50) for name in PLACING},
        "position_error_p95_mm": _percentile(record.column("position_error_mm"), 95),
        "sequences": [
            {"name": sequence.name, **_part(record, span, numbers)}
            for sequence, span in zip(results.sequences, results.spans(), strict=True)
        ],
        "worst_stretches": _worst_stretches(record, results),
    }


def _percentile(values: Array, rank: float) -> float:
    known = values[~np.isnan(values)]
    return float(np.percentile(known, rank)) if known.size else np.nan


def _part(record: Record, frames: slice, numbers: Array) -> Summary:
    unaided = {name: mean(record.column(name, frames)) for name in ("coverage", "flicker")}
    return {"frames": len(numbers[frames]), **_scores(record, "", frames, numbers), **unaided}


def _scores(record: Record, prefix: str, frames: slice, numbers: Array) -> Summary:
    columns = {name: record.column(prefix + name, frames) for name in SCORES}
    return {
        "scored_frames": int((~np.isnan(columns["d1"])).sum()),
        **{name: mean(values) for name, values in columns.items()},
        "intervals": {
            name: _possible(name, interval(values, numbers[frames]))
            for name, values in columns.items()
        },
    }


def _possible(name: str, bounds: tuple[float, float] | None) -> list[float] | None:
    low, high = -np.inf if name == "bias_mm" else 0, 1 if name in SHARES else np.inf
    return np.clip(bounds, low, high).tolist() if bounds else None


def _bands(record: Record) -> list[Summary]:
    rows = zip(pairwise(BAND_EDGES_MM), record.band_frames, record.band_means(), strict=True)
    return [
        {"from_mm": near, "to_mm": far, "scored_frames": int(frames[0])}
        | dict(zip(SCORES, means.tolist(), strict=True))
        for (near, far), frames, means in rows
    ]


def _worst_stretches(record: Record, results: Results) -> list[Summary]:
    """By δ1, which also counts what is left unanswered."""
    d1, absrel, stretches = record.column("d1"), record.column("absrel"), []
    length = min(STRETCH, -(-len(d1) // 20))
    for sequence, span in zip(results.sequences, results.spans(), strict=True):
        rows = np.arange(span.start, span.stop)
        for stretch in np.array_split(rows, -(-len(rows) // length)):
            if not np.isnan(score := mean(d1[stretch])):
                stretches.append((score, stretch[0], stretch[-1], sequence.name))
    return [
        {
            "sequence": name,
            "frames": [results.names[start], results.names[end]],
            "seconds": [results.seconds[start], results.seconds[end]],
            "d1": score,
            "absrel": mean(absrel[start : end + 1]),
        }
        for score, start, end, name in sorted(stretches)[:STRETCHES]
    ]


def _input(sequence: Sequence) -> Summary:
    source = sequence.source
    return {
        "name": sequence.name,
        "frames": sequence.frames,
        "unreadable_frames": source.unreadable,
        "left_out": [
            {"frame": printable(run.name), "count": run.count, "reason": printable(run.reason)}
            for run in source.left_out
        ],
        "paired_frames": sequence.paired,
        "unpaired_frames": sequence.frames - sequence.paired,
        "unpaired_truth": source.truth_count - sequence.paired,
        "topics": source.topics,
        "warnings": [printable(problem) for problem in source.problems()],
    }
