"""Lays line charts out. The page's template draws them as SVG."""

from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from mde_core.evaluation.results import Results
from mde_core.evaluation.statistics import mean
from mde_core.utils.arrays import Array

LEFT, RIGHT, TOP, BOTTOM, HEIGHT = 52, 14, 22, 42, 240
WIDE, NARROW = 1060, 520
MOST_POINTS = 500
NAME_WIDTH = 7  # Of a letter, at most.
Tick = tuple[float, str]


@dataclass(frozen=True)
class Chart:
    title: str
    x_title: str
    width: int
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    lines: list[str]  # An SVG path for each method.
    dots: list[str]  # The same, of the points that are to be marked.
    dividers: list[Tick] = field(default_factory=list)


def over_time(results: Results, column: str, title: str) -> Chart:
    """The sequences follow one another. Long runs are averaged in bins."""
    seconds, numbers = np.array(results.seconds), results.sequence_numbers()
    is_timed = not np.isnan(seconds).any()
    steps = np.diff(seconds) if is_timed else np.ones(len(seconds) - 1)
    steps[np.diff(numbers) > 0] = np.median(steps).clip(min=1e-3) if len(steps) else 1
    times = np.concatenate([[0], np.cumsum(steps)])
    span, size = max(times[-1], 1e-3), -(-len(times) // MOST_POINTS)
    firsts = np.flatnonzero(np.diff(numbers, prepend=-1))
    limits = list(pairwise([*firsts, len(times)]))

    def binned(values: Array) -> Array:
        """With a NaN after each sequence, which breaks the line."""
        parts = (np.split(values[a:b], range(size, b - a, size)) for a, b in limits)
        return np.array([value for part in parts for value in (*map(mean, part), np.nan)])

    def across(at: Array) -> Array:
        return LEFT + at / span * (WIDE - LEFT - RIGHT)

    edges = across(np.append(times[firsts], span))
    dividers = [
        (start, sequence.name[: int((end - start) / NAME_WIDTH)])
        for sequence, (start, end) in zip(results.sequences, pairwise(edges), strict=True)
    ]
    y_ticks, lines, dots = _lines(
        across(binned(times)), [binned(method.column(column)) for method in results.methods], False
    )
    x_ticks = [(float(across(at)), f"{at:g}") for at in ticks(span, 10) if at <= span]
    unit = "Seconds" if is_timed else "Frames"
    x_title = f"{unit}, averaged over {size} frames at a time" if size > 1 else unit
    return Chart(
        title, x_title, WIDE, x_ticks, y_ticks, lines, dots, dividers * (len(dividers) > 1)
    )


def over_bands(labels: list[str], series: list[list[float]], title: str) -> Chart:
    across = LEFT + (np.arange(len(labels)) + 0.5) / len(labels) * (NARROW - LEFT - RIGHT)
    x_ticks = list(zip(across.tolist(), labels, strict=True))
    drawn = _lines(across, [np.array(values) for values in series], True)
    return Chart(title, "True depth, mm", NARROW, x_ticks, *drawn)


def _lines(
    across: Array, series: list[Array], mark_all: bool
) -> tuple[list[Tick], list[str], list[str]]:
    levels = ticks(max(float(np.nan_to_num(series).max()), 1e-6), 5)

    def down(values: Array) -> Array:
        return HEIGHT - BOTTOM - values / levels[-1] * (HEIGHT - TOP - BOTTOM)

    lines, dots = [], []
    for values in series:
        known = np.pad(~np.isnan(values), 1)
        points = {i: f"{across[i]:.1f} {down(values[i]):.1f}" for i in np.flatnonzero(known) - 1}
        lines.append("".join(f"{'L' if known[i] else 'M'}{at}" for i, at in points.items()))
        marked = (at for i, at in points.items() if mark_all or not (known[i] or known[i + 2]))
        dots.append("".join(f"M{at}h0" for at in marked))
    return [(float(down(tick)), f"{tick:g}") for tick in levels], lines, dots


def ticks(largest: float, most: int) -> Array:
    """Round values from 0 to at least `largest`."""
    power = 10 ** np.floor(np.log10(largest / most))
    step = next(power * each for each in (1, 2, 5, 10, 20) if largest / (power * each) <= most)
    return np.arange(np.ceil(largest / step) + 1) * step
