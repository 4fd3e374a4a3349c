"""The content of `metrics.json` (docs/evaluation.md). NaN stands for null."""

from collections import Counter
from itertools import chain, pairwise
from typing import Any

import numpy as np

from mde_core.evaluation.comparison import compare
from mde_core.evaluation.consistency.meter import Consistency
from mde_core.evaluation.known import score_known
from mde_core.evaluation.metrics import BAND_EDGES_MM
from mde_core.evaluation.results import (
    LOCALIZATION,
    REGIONS,
    SCORES,
    UNCERTAINTY,
    MethodResults,
    Results,
)
from mde_core.evaluation.statistics import interval, mean, percentile
from mde_core.evaluation.tracking import score_tracks
from mde_core.utils.arrays import Array
from mde_core.utils.files.text import printable

FORMAT_VERSION = 1
UNREADABLE = "the frame is lost, damaged or malformed"
SHARES = ("d1", "d2", "d3", "answered")
STRETCH, STRETCHES = 30, 3  # The most frames in a stretch, and how many of the worst are listed.
Summary = dict[str, Any]


def summarise(results: Results, tolerance: float) -> Summary:
    models = [_model(method, results) for method in results.methods]
    return {
        "format_version": FORMAT_VERSION,
        **models[0],
        "tolerance_ms": tolerance * 1e3,
        "inputs": [_input(results, index) for index in range(len(results.sequences))],
        "models": models,
        "comparison": compare(results),
    }


def figure(value: float, spec: str) -> str:
    return "n/a" if np.isnan(value) else "never" if value == np.inf else format(value, spec)


def _model(method: MethodResults, results: Results) -> Summary:
    numbers = results.sequence_numbers()
    everything = slice(None)
    regions = {name: _scores(method, f"{name}.", everything, numbers) for name in REGIONS}
    unreadable = sum(sequence.source.unreadable for sequence in results.sequences)
    rejections = method.rejections + Counter({UNREADABLE: unreadable})
    beyond, false = (
        int(np.nansum(method.column(name), dtype=float))
        for name in ("beyond_range_pixels", "false_surface_pixels")
    )
    return {
        "model": method.name,
        "description": method.description,
        "steady": method.steady,
        "scale_factor": method.scale_factor,
        **_part(method, everything, numbers),
        **{name: scores if scores["scored_frames"] else None for name, scores in regions.items()},
        **Consistency.of(chain(*method.residuals))._asdict(),
        "by_distance": _bands(method),
        "beyond_range_pixels": beyond,
        "false_surface_pixels": false,
        "false_surface_share": false / beyond if beyond else np.nan,
        **{name: mean(method.column(name)) for name in UNCERTAINTY},
        "rejected_frames": rejections.total(),
        "rejected_share": rejections.total() / (len(numbers) + unreadable),
        "rejections": dict(rejections.most_common()),
        "pose_scaled_share": method.scales.sources["pose"] / len(numbers),
        "ct_scaled_share": method.scales.sources["ct"] / len(numbers),
        "scale_summary": [printable(line) for line in method.scales.summary()],
        "known": score_known(method.known, method.scale_factor) if method.known else None,
        "tracking": score_tracks(method.tracks) if method.tracks else None,
        "latency_ms": percentile(method.column("latency_ms"), 50),
        "latency_p95_ms": percentile(method.column("latency_ms"), 95),
        **{name: percentile(method.column(name), 50) for name in LOCALIZATION},
        "position_error_p95_mm": percentile(method.column("position_error_mm"), 95),
        "sequences": [
            {
                "name": results.sequences[index].name,
                **_part(method, span, numbers),
                **Consistency.of(method.residuals[index])._asdict(),
                "tracking": score_tracks([method.tracks[index]]) if method.tracks else None,
            }
            for index, span in enumerate(results.spans())
        ],
        "worst_stretches": _worst_stretches(method, results),
    }


def _part(method: MethodResults, frames: slice, numbers: Array) -> Summary:
    without_truth = {name: mean(method.column(name, frames)) for name in ("coverage", "flicker")}
    return {"frames": len(numbers[frames]), **_scores(method, "", frames, numbers), **without_truth}


def _scores(method: MethodResults, prefix: str, frames: slice, numbers: Array) -> Summary:
    columns = {name: method.column(prefix + name, frames) for name in SCORES}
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


def _bands(method: MethodResults) -> list[Summary]:
    rows = zip(pairwise(BAND_EDGES_MM), method.band_frames, method.band_means(), strict=True)
    return [
        {"from_mm": near, "to_mm": far, "scored_frames": int(frames[0])}
        | dict(zip(SCORES, means.tolist(), strict=True))
        for (near, far), frames, means in rows
    ]


def _worst_stretches(method: MethodResults, results: Results) -> list[Summary]:
    """Return the runs of frames with the lowest δ1, which also counts unanswered pixels."""
    d1, absrel, stretches = method.column("d1"), method.column("absrel"), []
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


def _input(results: Results, index: int) -> Summary:
    sequence = results.sequences[index]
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
        "warnings": [
            printable(each) for each in source.problems() + results.tracking_problems(index)
        ],
    }
