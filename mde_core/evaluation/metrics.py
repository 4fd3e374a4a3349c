"""The scores of one frame: depth errors, uncertainty calibration, coverage and flicker.

Errors are taken with no rescaling, on pixels whose truth lies between 1 and 100 mm.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from mde_core.evaluation.statistics import mean
from mde_core.utils.arrays import Array
from mde_core.utils.units import MM

BAND_EDGES_MM = (1, 5, 10, 20, 30, 50, 100)
NEAREST, FARTHEST = BAND_EDGES_MM[0] * MM, BAND_EDGES_MM[-1] * MM
DELTAS = (1.25, 1.25**2, 1.25**3)
SILOG_LAMBDA = 0.5
SCALE_SAMPLES = 2**18
STRIP = 2**18  # Pixels at a time, so that the work stays in the processor's cache.
# A pixel's place is its band (0 is unknown, and the last out of range) plus a bit for each region.
BANDS = len(BAND_EDGES_MM) + 1
# Its grade is 0 if it has no answer, and else 1 plus the number of DELTAS that it meets.
GRADES = len(DELTAS) + 2
TERMS = 8
SUREST_SHARE, UNCERTAINTY_SAMPLES = 0.8, 2**16
SAMPLES_ACROSS = 128


class Scores(NamedTuple):
    """Depth errors over some pixels. A score that cannot be computed is NaN."""

    d1: float = np.nan  # An unanswered pixel is a miss. The errors below are over answered pixels.
    d2: float = np.nan
    d3: float = np.nan
    absrel: float = np.nan
    sqrel_mm: float = np.nan
    rmse_mm: float = np.nan
    mae_mm: float = np.nan
    silog: float = np.nan
    bias_mm: float = np.nan  # Positive if the wall is nearer than the model says.
    shape_absrel: float = np.nan  # After one median scale for the frame.
    answered: float = np.nan

    def __str__(self) -> str:
        return (
            f"d1 {self.d1:.3f}, AbsRel {self.absrel:.3f}, RMSE {self.rmse_mm:.2f} mm, "
            f"MAE {self.mae_mm:.2f} mm, shape AbsRel {self.shape_absrel:.3f}, "
            f"{self.answered:.1%} answered"
        )


class UncertaintyScores(NamedTuple):
    """How well a frame's uncertainty is calibrated."""

    within_two_deviations: float = np.nan  # The share of pixels whose truth is.
    surest_rmse_share: float = np.nan  # The RMSE of the surest pixels, over that of all.


@dataclass(frozen=True)
class FrameScores:
    """One frame's scores: overall, in each region, and in each band of true depth."""

    overall: Scores
    regions: dict[str, Scores]
    bands: list[Scores]
    beyond_range: int  # How many pixels have a truth beyond the range.
    false_surfaces: int  # Those of them that the model puts within range.


def score_frame(depth: Array, truth: Array) -> Scores:
    return score_in_detail(depth, truth, {}).overall


def score_in_detail(depth: Array, truth: Array, regions: Mapping[str, Array]) -> FrameScores:
    """Score depth against the truth, both in metres on one grid. Regions are boolean masks."""
    depth, truth = (np.ascontiguousarray(each, np.float32).ravel() for each in (depth, truth))
    masks = [mask.ravel().view(np.uint8) for mask in regions.values()]
    scale = _median_scale(depth, truth)
    table = np.zeros((BANDS << len(masks), GRADES + TERMS))
    false_surfaces = 0
    with np.errstate(all="ignore"):
        for start in range(0, len(depth), STRIP):
            strip = np.s_[start : start + STRIP]
            false_surfaces += _add_strip(
                table, depth[strip], truth[strip], [mask[strip] for mask in masks], scale
            )
    table[:, -1] /= scale
    by_regions = table.reshape(-1, BANDS, GRADES + TERMS)
    in_range, bits = by_regions[:, 1:-1], np.arange(len(by_regions))
    return FrameScores(
        overall=_scores(in_range.sum(axis=(0, 1))),
        regions={
            name: _scores(in_range[bits >> bit & 1 == 1].sum(axis=(0, 1)))
            for bit, name in enumerate(regions)
        },
        bands=[_scores(band) for band in in_range.sum(axis=0)],
        beyond_range=int(by_regions[:, -1, :GRADES].sum()),
        false_surfaces=false_surfaces,
    )


def mean_scores(frames: Iterable[Scores]) -> Scores:
    """Return each score's mean over the frames that have it."""
    table = np.ma.masked_invalid(np.array(list(frames)).reshape(-1, len(Scores._fields)))
    return Scores(*np.ma.filled(table.mean(axis=0), np.nan).tolist())


def has_distance(depth: Array) -> Array:
    return (depth > 0) & (depth < np.inf)


def is_scored(truth: Array) -> Array:
    return (truth > np.float32(NEAREST)) & (truth <= np.float32(FARTHEST))


def _median_scale(depth: Array, truth: Array) -> float:
    # A step that shared a factor with the width would sample only some of the columns.
    step = next((n for n in (1, 7, 31, 127) if len(depth) <= n * SCALE_SAMPLES), 257)
    depth, truth = depth[::step].copy(), truth[::step].copy()
    both = has_distance(depth) & is_scored(truth)
    return float(np.median(depth[both]) / np.median(truth[both])) if both.any() else np.nan


def _add_strip(table: Array, depth: Array, truth: Array, masks: list[Array], scale: float) -> int:
    """Add pixels to the table's counts and sums, and return how many are false surfaces."""
    place = np.zeros(len(depth), np.uint8)
    for edge in BAND_EDGES_MM:
        beyond = truth > np.float32(edge * MM)
        place += beyond.view(np.uint8)
    for bit, mask in enumerate(masks):
        place += mask * np.uint8(BANDS << bit)
    answered, ratio = has_distance(depth), depth / truth
    log_ratio = cv2.log(ratio).ravel()
    spread, grade = np.abs(log_ratio), np.ones(len(depth), np.uint8)
    for delta in DELTAS:
        grade += (spread < np.float32(np.log(delta))).view(np.uint8)
    grade *= answered.view(np.uint8)

    # Neighbours mostly share a place and a grade, so whole runs are added, with no masks.
    starts = _run_starts((place[1:] != place[:-1]) | (grade[1:] != grade[:-1]))
    cells, lengths = (
        place[starts].astype(int) * GRADES + grade[starts],
        np.diff(starts, append=len(depth)),
    )
    table[:, :GRADES] += np.bincount(cells, lengths, len(table) * GRADES).reshape(-1, GRADES)
    place *= answered.view(np.uint8)
    starts = _run_starts(place[1:] != place[:-1])
    places = place[starts].astype(int)
    for column, term in enumerate(_terms(depth - truth, ratio, log_ratio, scale), GRADES):
        table[:, column] += np.bincount(places, np.add.reduceat(term, starts), len(table))
    unbounded = depth[beyond]
    return int(((unbounded > 0) & (unbounded <= np.float32(FARTHEST))).sum())


def _run_starts(differs_from_last: Array) -> Array:
    return np.concatenate([[0], np.flatnonzero(differs_from_last) + 1])


def _terms(error: Array, ratio: Array, log_ratio: Array, scale: float) -> Iterator[Array]:
    """Yield what `_scores` takes the means of. Each array is overwritten by the next."""
    term = ratio - 1
    yield np.abs(term)
    yield np.multiply(error, term, out=term)
    yield np.square(error, out=term)
    yield np.abs(error, out=term)
    yield np.square(log_ratio, out=term)
    yield log_ratio
    yield error
    yield np.abs(np.subtract(ratio, np.float32(scale), out=term), out=term)


def _scores(row: Array) -> Scores:
    grades, sums = row[:GRADES].tolist(), row[GRADES:]
    known, answered = sum(grades), sum(grades[1:])
    if not answered:
        return Scores(0.0, 0.0, 0.0, answered=0.0) if known else Scores()
    absrel, sqrel, square, absolute, log_square, log, bias, aligned = (sums / answered).tolist()
    return Scores(
        d1=grades[4] / known,
        d2=sum(grades[3:]) / known,
        d3=sum(grades[2:]) / known,
        absrel=absrel,
        sqrel_mm=sqrel / MM,
        rmse_mm=square**0.5 / MM,
        mae_mm=absolute / MM,
        silog=max(log_square - SILOG_LAMBDA * log**2, 0) ** 0.5,
        bias_mm=bias / MM,
        shape_absrel=aligned,
        answered=answered / known,
    )


def score_uncertainty(depth: Array, uncertainty: Array, truth: Array) -> UncertaintyScores:
    """Compare a frame's standard deviations with its errors. All three are H x W metres."""
    step = max(1, round((truth.size / UNCERTAINTY_SAMPLES) ** 0.5))
    depth, uncertainty, truth = (each[::step, ::step] for each in (depth, uncertainty, truth))
    scored = has_distance(depth) & is_scored(truth)
    error, deviation = np.abs(depth[scored] - truth[scored]), uncertainty[scored]
    if not error.any():
        return UncertaintyScores()
    kept = max(round(SUREST_SHARE * len(error)), 1)
    surest = error[np.argpartition(deviation, kept - 1)[:kept]]
    share = np.square(surest).mean() / np.square(error).mean()
    return UncertaintyScores(float((error <= 2 * deviation).mean()), float(share**0.5))


def _sampled(values: Array) -> Array:
    step = max(1, min(values.shape) // SAMPLES_ACROSS)
    return values[step // 2 :: step, step // 2 :: step].copy()


def coverage(depth: Array, picture: Array | None) -> float:
    """Return the share of the scope's picture that has a distance."""
    inside = _sampled(depth)[_sampled(picture)] if picture is not None else np.empty(0)
    return float(has_distance(inside).mean()) if inside.size else 0.0


class FlickerMeter:
    """How far a frame's depth lies from the mean of its neighbours', so steady motion counts 0."""

    def __init__(self) -> None:
        self._logs: deque[Array] = deque(maxlen=3)

    def __call__(self, depth: Array | None) -> float:
        """Return the flicker of the three frames that end with this one. None breaks the chain."""
        sample = None if depth is None else _sampled(depth)
        if sample is None or (self._logs and self._logs[-1].shape != sample.shape):
            self._logs.clear()
        if sample is not None:
            self._logs.append(np.log(np.where(has_distance(sample), sample, np.nan)))
        if len(self._logs) < 3:
            return np.nan
        before, middle, after = self._logs
        return mean(np.abs(middle - (before + after) / 2))
