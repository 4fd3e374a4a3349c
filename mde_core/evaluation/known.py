"""Scores depth against known lengths, and finds the factor that fits them."""

import math
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mde_core.evaluation.methods import Prediction
from mde_core.evaluation.statistics import BLOCKS, mean
from mde_core.geometry.camera import Camera
from mde_core.geometry.measuring import DepthRuler, is_inside
from mde_core.io.known_lengths import EVERY_FRAME, KnownLength, frame_key, read_known_lengths
from mde_core.io.sources.source import FrameSource, InputFrame, file_for
from mde_core.utils.arrays import Array
from mde_core.utils.errors import CalibrationError, InputError, MeasurementError
from mde_core.utils.units import MM

FIGURES = ("mae_mm", "bias_mm", "absrel", "answered", "factor", "factor_standard_error")
NOT_READ = "the frame is lost or unreadable"


class Measurement(NamedTuple):
    """One known length, as one frame shows it."""

    frame: int
    metres: float
    deviation: float
    has_own_scale: bool  # Neither poses nor a CT set it.


@dataclass
class MeasuredLength:
    """What one method made of one known length."""

    sequence: str
    known: KnownLength
    found: list[Measurement] = field(default_factory=list)
    failures: Counter[str] = field(default_factory=Counter)


class KnownLengths:
    """A file's rows, matched to the frames of one source."""

    def __init__(self, source: FrameSource, file: Path) -> None:
        """`file` is a path, or the name of a file in the source's folder."""
        self._path = file_for(source, file)
        self.rows = read_known_lengths(self._path)
        names = source.frame_names()
        self._numbers = {frame_key(name): number for number, name in enumerate(names)}
        self._extent = f"its frames are {names[0]} to {names[-1]}" if names else "it has none"
        self._spans = [self._span(row, source) for row in self.rows]
        if not source.calibrated:
            raise CalibrationError("--known needs the camera: give --camera YAML, or --fov DEG")

    def check_pixels(self, item: InputFrame) -> None:
        height, width = item.rgb.shape[:2]
        for row in self.rows:
            if not all(is_inside(pixel, width, height) for pixel in row.pixels):
                raise self._error(row, f"a pixel lies outside the frames, of {width}x{height}")

    def measure(
        self, item: InputFrame, prediction: Prediction, lengths: list[MeasuredLength]
    ) -> None:
        """Add one frame's measurements to `lengths`, which has one entry for each row."""
        for span, each in zip(self._spans, lengths, strict=True):
            if item.number not in span:
                continue
            try:
                ruler, pixels = _ruler(item, prediction), each.known.pixels
                found = (ruler.distance if len(pixels) == 2 else ruler.bore_diameter)(*pixels)
            except MeasurementError as error:
                each.failures[str(error)] += 1
                continue
            each.found.append(Measurement(item.number, *found, prediction.scale.source == "model"))

    def _span(self, row: KnownLength, source: FrameSource) -> range:
        if row.frame == EVERY_FRAME:
            if row.kind == "distance" and source.count > 1:
                raise self._error(row, f"say which frame the pixels are of; {self._extent}")
            return range(source.count)
        for name in (row.frame, row.last_frame):
            if name not in self._numbers:
                raise self._error(row, f"{source.path} has no frame {name}; {self._extent}")
        if not (span := range(self._numbers[row.frame], self._numbers[row.last_frame] + 1)):
            raise self._error(row, "the last frame comes before the first")
        return span

    def _error(self, row: KnownLength, problem: str) -> InputError:
        return InputError(f"{self._path}, line {row.line}: {problem}")


def _ruler(item: InputFrame, prediction: Prediction) -> DepthRuler:
    if prediction.rejection or prediction.depth is None:
        raise MeasurementError(f"the frame has no depth: {prediction.rejection}")
    if (frame := prediction.frame) and frame.camera:
        return DepthRuler(frame.camera, frame.depth, frame.uncertainty, frame.scale.deviation)
    if not isinstance(item.calibration, Camera):
        raise MeasurementError("the depth has no calibration; give --camera YAML")
    height, width = prediction.depth.shape
    return DepthRuler(item.calibration.for_frame(width, height), prediction.depth)


def score_known(lengths: list[MeasuredLength], scale_factor: float) -> dict[str, Any]:
    """Return the figures of `metrics.json`. Each known length counts once, whatever its frames.

    `scale_factor` is the one that the model ran with.
    """
    rows = [_row(each) for each in lengths]
    measured = [each for each in lengths if each.found]
    log_factor, standard_error = _fit(measured) if measured else (math.nan, math.nan)
    factor = math.exp(log_factor)
    has_own_scale = all(one.has_own_scale for each in measured for one in each.found)
    return {
        "lengths": rows,
        "answered": len(measured) / len(lengths),
        "mae_mm": mean(np.array([np.abs(_errors(each)).mean() for each in measured])) / MM,
        "bias_mm": mean(np.array([row["error_mm"] for row in rows])),
        "absrel": mean(np.array([np.abs(_errors(e)).mean() / e.known.metres for e in measured])),
        "factor": factor,
        "factor_standard_error": factor * standard_error,
        "fitted_mae_mm": mean(np.array([np.abs(_errors(e, factor)).mean() for e in measured])) / MM,
        "scale_factor": factor * scale_factor if has_own_scale else math.nan,
    }


def _errors(length: MeasuredLength, factor: float = 1.0) -> Array:
    return factor * np.array([one.metres for one in length.found]) - length.known.metres


def _row(length: MeasuredLength) -> dict[str, Any]:
    known, found = length.known, length.found
    measured = mean(np.array([one.metres for one in found]))
    reasons = [reason for reason, _ in length.failures.most_common(1)]
    return {
        "sequence": length.sequence,
        "line": known.line,
        "name": known.name,
        "kind": known.kind,
        "frame": known.frame,
        "measured_frames": len(found),
        "unmeasured_frames": length.failures.total(),
        "reason": reasons[0] if reasons else "" if found else NOT_READ,
        "true_mm": known.metres / MM,
        "measured_mm": measured / MM,
        "deviation_mm": mean(np.array([one.deviation for one in found])) / MM,
        "error_mm": (measured - known.metres) / MM,
    }


def _fit(lengths: list[MeasuredLength]) -> tuple[float, float]:
    """Return the logarithm of the factor that takes depth to the true lengths, and its error.

    The lengths in one frame share its scale, and neighbouring frames nearly do. The error therefore
    comes from the spread between a few stretches of each sequence. So few may agree by chance, so
    the depth's own deviation counts as one more.
    """
    logs, weights, shares = [], [], []
    stretches: list[int] = []
    for sequence in dict.fromkeys(each.sequence for each in lengths):
        own = [each for each in lengths if each.sequence == sequence]
        frames = sorted({one.frame for each in own for one in each.found})
        stretch_of = {frame: n * BLOCKS // len(frames) for n, frame in enumerate(frames)}
        first = max(stretches, default=-1) + 1
        for each in own:
            for one in each.found:
                logs.append(math.log(each.known.metres / one.metres))
                weights.append(1 / len(each.found) / len(lengths))
                shares.append(one.deviation / one.metres)
                stretches.append(first + stretch_of[one.frame])
    centre = float(np.dot(weights, logs))
    groups = np.unique(stretches, return_inverse=True)[1]
    sizes = np.bincount(groups, weights)
    residuals = np.bincount(groups, np.multiply(weights, logs)) / sizes - centre
    prior = [share for share in [mean(np.array(shares))] if not math.isnan(share)]
    if not (degrees := len(sizes) - 1 + len(prior)):
        return centre, math.nan
    variance = (residuals @ residuals + np.square(prior).sum()) / degrees
    return centre, math.sqrt(variance * (sizes @ sizes))
