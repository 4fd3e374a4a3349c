"""Finds rectangles that are laid over the picture: a picture-in-picture, a menu or a label.

Their sides are steps that follow one row or column of pixels exactly, and meet at corners, which
no airway's edges do. Masks and places are on the survey's coarse grid, with a pixel to each `cell`.
The helpers deal with upright sides, and get transposed arrays for the level ones.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from mde_core.utils.arrays import Array
from mde_core.view.content.surround import colour_distance

SHORTEST, SHORTEST_OUTLINE = 11, 30  # A side that starts a search, and all sides together.
SHORTEST_CHORD = 30  # A side that has no corner to back it.
BLOCK = 20  # Compression leaves steps nearly as long as this, in the frame's own pixels.
LEAST_STEP, PLAIN_STEP = 6, 12  # In 8-bit levels.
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


def may_have_inset(rgb: Array, coarse: Array, inner: Array, cell: int) -> bool:
    """The cheap test for every frame: whether two plain sides, or a long one, cross the picture."""
    sides = []
    for axis in (0, 1):
        steps = _steps(coarse, axis, PLAIN_STEP) & inner
        if cv2.countNonZero(cv2.erode(steps, _along(SHORTEST, axis), borderValue=0)):
            sides.append((axis, _runs(steps, max(SHORTEST, BLOCK // cell) | 1, axis)[:2]))
    exact = [
        (axis, len(rows))
        for axis, runs in sides
        for column, rows in runs
        if (len(sides) == 2 or len(rows) >= SHORTEST_CHORD)
        and _is_exact(_strip(rgb.swapaxes(0, axis), column, rows, cell))
    ]
    return len(dict(exact)) == 2 or any(length >= SHORTEST_CHORD for _, length in exact)


def find_insets(rgb: Array, coarse: Array, inner: Array, cell: int) -> list[Bounds]:
    """`inner` marks the picture's lit interior. A line right across it gives the smaller part."""
    # Averaging along a side keeps its step, and weakens noise and texture.
    steps = [_steps(cv2.blur(coarse, size), axis) for axis, size in enumerate([(1, 3), (3, 1)])]
    if not any(
        _is_exact(_strip(rgb.swapaxes(0, axis), column, rows, cell))
        for axis in (0, 1)
        for column, rows in _runs(steps[axis] & inner, max(SHORTEST, BLOCK // cell) | 1, axis)
    ):
        return []
    upright, level = (_lines(rgb, steps[axis], axis, cell) for axis in (0, 1))
    insets: list[Bounds] = []
    inner = inner.copy()
    while len(insets) < MOST_INSETS and (found := _best_rectangle(upright, level, inner)):
        left, top, right, bottom = found
        insets.append((left - 1, top - 1, right + 2, bottom + 2))
        cv2.rectangle(inner, (left - 3, top - 3), (right + 3, bottom + 3), 0, cv2.FILLED)
    return insets


def _along(length: int, axis: int) -> Array:
    return np.ones((1, length) if axis else (length, 1), np.uint8)


def _steps(coarse: Array, axis: int, least: int = LEAST_STEP) -> Array:
    """1 where a sharp step to the next column runs down (axis 0), or one to the next row across."""
    steps = np.zeros(coarse.shape[:2], np.uint8)
    here, there = (np.s_[:-1], np.s_[1:]) if axis else (np.s_[:, :-1], np.s_[:, 1:])
    steps[here] = colour_distance(coarse[here], coarse[there])
    peaks = cv2.morphologyEx(steps, cv2.MORPH_TOPHAT, _along(5, 1 - axis))
    return (peaks >= least).view(np.uint8)


def _runs(steps: Array, least: int, axis: int) -> list[tuple[int, Array]]:
    """The columns with the most steps in runs of at least this length, and those runs' rows."""
    # Where the two pictures happen to have one colour, the step is interrupted.
    bridged = cv2.morphologyEx(steps, cv2.MORPH_CLOSE, _along(3, axis))
    runs = cv2.morphologyEx(bridged, cv2.MORPH_OPEN, _along(least, axis), borderValue=0)
    runs = runs.swapaxes(0, axis)
    lengths = runs.sum(axis=0, dtype=int)
    longest = np.argsort(-lengths)[: min(MOST_LINES, np.count_nonzero(lengths))].tolist()
    return [(column, np.flatnonzero(runs[:, column])) for column in longest]


def _strip(rgb: Array, column: int, rows: Array, cell: int) -> Array:
    """The frame's own pixels on both sides of a coarse column, which lies in the middle."""
    reach = max(2 * cell, 8)
    columns = np.arange(column * cell - reach, (column + 1) * cell + reach + 1)
    return rgb[rows[:, None] * cell, columns.clip(0, rgb.shape[1] - 1)]


def _is_exact(strip: Array) -> bool:
    """At the frame's own size a curve strays from the column, and a fibre pattern repeats."""
    steps = colour_distance(strip[:, 1:], strip[:, :-1]).astype(np.float32)
    # A curve's tangent would pass in the middle, but not at both ends.
    thirds = cv2.resize(steps, (steps.shape[1], 3), interpolation=cv2.INTER_AREA)
    peaks = thirds[:, thirds.sum(axis=0).argmax()]
    floors = np.maximum(LEAST_PROMINENCE * _beside(thirds), 0.7 * thirds.max(axis=1))
    return bool((peaks >= np.maximum(floors, LEAST_STEP)).all())


def _beside(steps: Array) -> Array:
    """The usual step in each row of a strip, on its calmer side: an inset may be all texture."""
    third = steps.shape[1] // 3
    return np.minimum(steps[:, :third].mean(axis=1), steps[:, -third:].mean(axis=1))


def _lines(rgb: Array, steps: Array, axis: int, cell: int) -> _Lines:
    rgb, (height, width) = rgb.swapaxes(0, axis), steps.swapaxes(0, axis).shape
    shown = {0: np.zeros(height, bool), width - 1: np.zeros(height, bool)}
    span = max(2, cell // 3)  # A resized inset has soft sides.
    for column, rows in _runs(steps, SHORTEST // 2 | 1, axis):
        strip = cv2.blur(_strip(rgb, column, np.arange(height), cell), (1, 3))
        rises = colour_distance(strip[:, span:], strip[:, :-span])
        first = (rises.shape[1] - cell) // 2 - 1
        exact = first + int(rises[rows, first:-first].sum(axis=0).argmax())
        floors = np.maximum(LEAST_PROMINENCE * _beside(rises), 0.3 * rises.max(axis=1))
        # A curve's step moves on to the next column. A drawn frame's far edge has the other sign.
        grey = cv2.cvtColor(strip, cv2.COLOR_RGB2GRAY)
        is_up, nearby = grey[:, span:] > grey[:, :-span], [exact - span, exact + span]
        rivals = rises[:, nearby] * (is_up[:, nearby] == is_up[:, [exact]])
        floors = np.maximum(floors, 0.85 * rivals.max(axis=1))
        is_step = rises[:, exact] >= np.maximum(floors, LEAST_STEP)
        if np.count_nonzero(is_step[rows]) > SHORTEST // 2:
            shown[column] = is_step
    places = sorted(shown)
    return _Lines(np.array(places), np.stack([shown[place] for place in places], axis=1))


def _best_rectangle(upright: _Lines, level: _Lines, inner: Array) -> Bounds | None:
    """Of all rectangles that the lines form, the one whose outline shows most and lacks least."""
    columns, rows = (np.array(np.triu_indices(len(each.places), 1)) for each in (upright, level))
    xs, ys = np.repeat(columns, rows.shape[1], axis=1), np.tile(rows, columns.shape[1])
    (left, right), (top, bottom) = upright.places[xs], level.places[ys]

    def on_sides(down: Array, across: Array) -> Array:
        down, across = np.cumsum(down, axis=0, dtype=int), np.cumsum(across, axis=0, dtype=int)
        return np.vstack([down[bottom, xs] - down[top, xs], across[right, ys] - across[left, ys]])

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
    is_inset &= (shown.sum(axis=0) >= SHORTEST_OUTLINE) & (covered <= sums[-1, -1] / 2)
    is_inset &= covered > 2 * crossing.sum(axis=0)  # Or else it holds only the surround.
    if not is_inset.any():
        return None
    # Outside the picture a dark inset may not show, so its outline counts for less there.
    scores = (3 * both - 2 * crossing + 0.3 * (1.5 * shown - 0.5 * lengths)).sum(axis=0)
    scores += np.sqrt(covered)  # An inset may itself show rectangles.
    best = np.where(is_inset, scores, -np.inf).argmax()
    return int(left[best]), int(top[best]), int(right[best]), int(bottom[best])
