"""Finds rectangles that are laid over the picture: a picture-in-picture, a menu or a label.

Their sides are steps that follow one row or column of pixels exactly, and meet at corners, which
no airway's edges do. Masks and places are on the scan's coarse grid, with a pixel to each `cell`.
The helpers deal with upright sides, and get transposed arrays for the level ones.
"""

from dataclasses import dataclass
from itertools import compress

import cv2
import numpy as np

from mde_core.utils.arrays import Array
from mde_core.view.content.surround import SQUARE, colour_distance

SHORTEST, SHORTEST_OUTLINE = 11, 30  # A side that starts a search, and all sides together.
SHORTEST_CHORD = 30  # A side that has no corner to back it.
BLOCK = 20  # Compression leaves steps nearly as long as this, in the frame's own pixels.
LEAST_STEP = 6  # In 8-bit levels.
CORNER_GAP = 2  # Between the two sides of a corner.
LEAST_PROMINENCE = 3.0  # Of a step, over the columns beside it.
MOST_LINES, MOST_INSETS = 14, 3
# Shares of an outline that must show a step where it crosses the picture.
LEAST_IN_ALL, LEAST_ON_A_SIDE, LEAST_ON_A_CHORD = 0.7, 0.4, 0.85
Bounds = tuple[int, int, int, int]  # Left, top, right and bottom, inclusive.


@dataclass(frozen=True)
class _Lines:
    """Columns that could hold a side. The first and the last stand for the frame's edges."""

    places: Array
    shown: Array  # Rows x columns: whether there is a step.


def find_insets(rgb: Array, coarse: Array, inner: Array, cell: int) -> list[Bounds]:
    """`inner` marks the picture's lit interior. A line right across it gives the smaller part."""
    if not _may_have_inset(rgb, coarse, inner, cell):
        return []
    upright, level = (_lines(rgb, _steps(coarse, axis), axis, cell) for axis in (0, 1))
    insets: list[Bounds] = []
    inner = inner.copy()
    while len(insets) < MOST_INSETS and (found := _best_rectangle(upright, level, inner)):
        left, top, right, bottom = found
        insets.append((left - 1, top - 1, right + 2, bottom + 2))
        cv2.rectangle(inner, (left - 3, top - 3), (right + 3, bottom + 3), 0, cv2.FILLED)
    return insets


def _may_have_inset(rgb: Array, coarse: Array, inner: Array, cell: int) -> bool:
    """The cheap test that most frames fail: whether an exact side has a corner, or is long."""
    x, y, width, height = cv2.boundingRect(inner)
    if min(width, height) < SHORTEST:
        return False
    box = np.s_[y : y + height, x : x + width]
    rgb, coarse, inner = rgb[y * cell :, x * cell :], coarse[box], inner[box]
    steps = [_steps(coarse, axis) & inner for axis in (0, 1)]
    for axis in (0, 1):
        sides = _runs(steps[axis], max(SHORTEST, BLOCK // cell) | 1, axis)
        if not cv2.countNonZero(sides):
            continue
        others = _runs(steps[1 - axis], SHORTEST // 2 | 1, 1 - axis)
        corners = cv2.dilate(others, SQUARE, iterations=CORNER_GAP).swapaxes(0, axis)
        if any(
            _is_exact(_strip(rgb.swapaxes(0, axis), column, rows, cell))
            for column, rows in _longest(sides, axis)
            if len(rows) >= SHORTEST_CHORD or corners[rows, column].any()
        ):
            return True
    return False


def _along(length: int, axis: int) -> Array:
    return np.ones((1, length) if axis else (length, 1), np.uint8)


def _steps(coarse: Array, axis: int) -> Array:
    """1 where a sharp step to the next column runs down (axis 0), or one to the next row across."""
    # Averaging along a side keeps its step, and weakens noise and texture.
    coarse = cv2.blur(coarse, (3, 1) if axis else (1, 3))
    steps = np.zeros(coarse.shape[:2], np.uint8)
    here, there = (np.s_[:-1], np.s_[1:]) if axis else (np.s_[:, :-1], np.s_[:, 1:])
    steps[here] = colour_distance(coarse[here], coarse[there])
    peaks = cv2.morphologyEx(steps, cv2.MORPH_TOPHAT, _along(5, 1 - axis))
    return (peaks >= LEAST_STEP).view(np.uint8)


def _runs(steps: Array, least: int, axis: int) -> Array:
    """The steps that lie in runs of at least this length."""
    # Where the two pictures happen to have one colour, the step is interrupted.
    bridged = cv2.morphologyEx(steps, cv2.MORPH_CLOSE, _along(3, axis))
    return cv2.morphologyEx(bridged, cv2.MORPH_OPEN, _along(least, axis), borderValue=0)


def _longest(runs: Array, axis: int) -> list[tuple[int, Array]]:
    """The columns with the most steps in runs, and those runs' rows."""
    runs = runs.swapaxes(0, axis)
    lengths = runs.sum(axis=0, dtype=int)
    longest = np.argsort(-lengths)[: min(MOST_LINES, np.count_nonzero(lengths))].tolist()
    return [(column, np.flatnonzero(runs[:, column])) for column in longest]


def _strip_columns(columns: Array | int, cell: int, width: int) -> Array:
    """The frame's own columns on both sides of each coarse column: offsets x columns."""
    reach = max(2 * cell, 8)
    spread = np.add.outer(np.arange(-reach, cell + reach + 1), columns * cell)
    return np.minimum(np.maximum(spread, 0), width - 1)


def _strip(rgb: Array, column: int, rows: Array, cell: int) -> Array:
    """The frame's own pixels around a coarse column, which lies in the middle."""
    return rgb[rows[:, None] * cell, _strip_columns(column, cell, rgb.shape[1])]


def _is_exact(strip: Array) -> bool:
    """At the frame's own size a curve strays from the column, and a fibre pattern repeats."""
    steps = colour_distance(strip[:, 1:], strip[:, :-1]).astype(np.float32)
    # A curve's tangent would pass in the middle, but not at both ends.
    thirds = cv2.resize(steps, (steps.shape[1], 3), interpolation=cv2.INTER_AREA)
    peaks = thirds[:, thirds.sum(axis=0).argmax()]
    if (peaks < np.maximum(0.7 * thirds.max(axis=1), LEAST_STEP)).any():
        return False
    return bool((peaks >= LEAST_PROMINENCE * _beside(thirds.T)).all())


def _beside(steps: Array) -> Array:
    """The mean step across a strip (axis 0) on its calmer side: an inset may be all texture."""
    third = len(steps) // 3
    return np.minimum(steps[:third].sum(axis=0), steps[-third:].sum(axis=0)) / third


def _lines(rgb: Array, steps: Array, axis: int, cell: int) -> _Lines:
    height, width = steps.swapaxes(0, axis).shape
    shown = {0: np.zeros(height, bool), width - 1: np.zeros(height, bool)}
    if runs := dict(_longest(_runs(steps, SHORTEST // 2 | 1, axis), axis)):
        in_run = np.zeros((len(runs), height), bool)
        for line, rows in zip(in_run, runs.values(), strict=True):
            line[rows] = True
        is_step = _exact_steps(rgb.swapaxes(0, axis), np.array(list(runs)), in_run, cell)
        is_line = (is_step & in_run).sum(axis=1) > SHORTEST // 2
        shown |= compress(zip(runs, is_step, strict=True), is_line)
    places = sorted(shown)
    return _Lines(np.array(places), np.stack([shown[place] for place in places], axis=1))


def _exact_steps(rgb: Array, columns: Array, in_run: Array, cell: int) -> Array:
    """Where each coarse column has a step on one exact column of the frame: columns x rows.

    All strips are judged at once, as offsets x columns x rows, which is several times faster.
    """
    count, height = in_run.shape
    span = max(2, cell // 3)  # A resized inset has soft sides.
    sampled = rgb[: height * cell : cell].swapaxes(0, 1)
    strips = cv2.blur(sampled[_strip_columns(columns, cell, rgb.shape[1]).ravel()], (3, 1))
    rises = colour_distance(strips[span * count :], strips[: -span * count])
    rises = rises.reshape(-1, count, height)
    first, each = (len(rises) - cell) // 2 - 1, np.arange(count)
    exact = first + (rises[first:-first] * in_run).sum(axis=2).argmax(axis=0)
    floors = np.maximum(LEAST_PROMINENCE * _beside(rises), 0.3 * rises.max(axis=0))
    # A curve's step moves on to the next column. A drawn frame's far edge has the other sign.
    grey = cv2.cvtColor(strips, cv2.COLOR_RGB2GRAY).reshape(-1, count, height)
    is_up, nearby = grey[span:] > grey[:-span], np.array([exact - span, exact + span])
    rivals = rises[nearby, each] * (is_up[nearby, each] == is_up[exact, each])
    floors = np.maximum(floors, 0.85 * rivals.max(axis=0))
    return rises[exact, each] >= np.maximum(floors, LEAST_STEP)


def _best_rectangle(upright: _Lines, level: _Lines, inner: Array) -> Bounds | None:
    """Of all rectangles that the lines form, the one whose outline shows most and lacks least."""
    columns, rows = (np.array(np.triu_indices(len(each.places), 1)) for each in (upright, level))
    # Every pair of columns with every pair of rows. Few of them show enough outline to matter.
    xs, ys = columns[:, :, None], rows[:, None]

    def on_sides(down: Array, across: Array) -> Array:
        down, across = np.cumsum(down, axis=0, dtype=int), np.cumsum(across, axis=0, dtype=int)
        down, across = down[level.places], across[upright.places]
        return np.vstack([down[ys[1], xs] - down[ys[0], xs], across[xs[1], ys] - across[xs[0], ys]])

    pairs = np.nonzero(on_sides(upright.shown, level.shown).sum(axis=0) >= SHORTEST_OUTLINE)
    xs, ys = columns[:, pairs[0]], rows[:, pairs[1]]
    (left, right), (top, bottom) = upright.places[xs], level.places[ys]
    down, across = inner[:, upright.places], inner.T[:, level.places]
    shown, crossing = on_sides(upright.shown, level.shown), on_sides(down, across)
    both = on_sides(upright.shown & down, level.shown & across)
    lengths = np.array([bottom - top] * 2 + [right - left] * 2)
    sums = cv2.integral(inner)
    covered = sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left]

    share = both.sum(axis=0) / np.maximum(crossing.sum(axis=0), 1)
    has_corner = np.minimum(both[:2].max(axis=0), both[2:].max(axis=0)) >= SHORTEST // 2
    is_whole = (shown >= LEAST_IN_ALL * lengths).sum(axis=0) >= 3
    is_chord = (both.max(axis=0) >= SHORTEST_CHORD) & (share >= LEAST_ON_A_CHORD)
    is_inset = (has_corner | is_whole | is_chord) & (share >= LEAST_IN_ALL)
    is_inset &= (both + 2 >= LEAST_ON_A_SIDE * crossing).all(axis=0)
    is_inset &= (both.sum(axis=0) >= SHORTEST) & (lengths.min(axis=0) >= SHORTEST // 2)
    is_inset &= covered <= sums[-1, -1] / 2
    is_inset &= covered > 2 * crossing.sum(axis=0)  # Or else it holds only the surround.
    if not is_inset.any():
        return None
    # Outside the picture a dark inset may not show, so its outline counts for less there.
    scores = (3 * both - 2 * crossing + 0.3 * (1.5 * shown - 0.5 * lengths)).sum(axis=0)
    scores += np.sqrt(covered)  # An inset may itself show rectangles.
    best = np.where(is_inset, scores, -np.inf).argmax()
    return int(left[best]), int(top[best]), int(right[best]), int(bottom[best])
