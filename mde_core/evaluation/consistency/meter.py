"""Measures how well a stream's depth agrees between its frames, and with the CT."""

import math
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from mde_core.evaluation.consistency.light import Light, Shading
from mde_core.evaluation.consistency.surface import FEWEST_PIXELS, Surface, surface_grid
from mde_core.evaluation.statistics import mean
from mde_core.odometry.odometry import Odometry
from mde_core.odometry.pyramid import ImagePyramid, PyramidBuilder
from mde_core.pipeline.ct_scaler import CtScaler
from mde_core.utils.arrays import Array
from mde_core.view.frame import DepthFrame

# A long recording is measured in runs of frames from all over it.
RUN, MOST_FRAMES = 30, 450
FEWEST_FRAMES = 5
MOTION_WEIGHT = 0.25  # Smooth walls say little about motion, so that residual is the noisier.
LEAST_GAP = 0.002  # In log range. With it, depth that never changes explains nothing.
NOT_IN_CT = 0.4  # A wider gap in log range is something that the CT lacks, such as a tumour.


class FrameResiduals(NamedTuple):
    """One frame's. NaN stands for what could not be measured."""

    shading: float
    gap: float  # Between its log ranges and an earlier frame's, under the camera's motion.
    change: float  # The same with no motion.
    ct: float
    scale: float  # The size of the log of the factor that the CT or the poses gave it.


class Consistency(NamedTuple):
    """Scores that need no true depth. Lower is better. The fields are keys of `metrics.json`."""

    inconsistency: float = math.nan  # A weighted geometric mean of the next two.
    shading_residual: float = math.nan
    motion_residual: float = math.nan
    ct_residual: float = math.nan
    scale_correction: float = math.nan

    @classmethod
    def of(cls, frames: Iterable[FrameResiduals]) -> "Consistency":
        table = np.array(list(frames)).reshape(-1, len(FrameResiduals._fields))
        if len(table) < FEWEST_FRAMES:
            return cls()
        shading, gap, change, ct, scale = map(mean, table.T)
        motion = float(np.minimum((gap + LEAST_GAP) / (change + LEAST_GAP), 1))
        both = shading ** (1 - MOTION_WEIGHT) * motion**MOTION_WEIGHT
        return cls(both, shading, motion, ct, scale)


class ConsistencyMeter:
    """Takes one model's frames from one recording, in order."""

    def __init__(self, count: int, ct_scaler: CtScaler | None = None) -> None:
        """`count` is the number of frames that are to come."""
        self._period = max(RUN, RUN * count // MOST_FRAMES)
        self._caster = ct_scaler.ct.caster if ct_scaler else None
        self._grid_for = lru_cache(maxsize=1)(surface_grid)
        self._builder_for = lru_cache(maxsize=1)(PyramidBuilder)
        self._tables: list[Array] = []
        self._rows: dict[int, tuple[float, float, float, float]] = {}
        self._count = 0
        self._odometry = Odometry()
        self._last: ImagePyramid | None = None

    def add(self, frame: DepthFrame | None, seconds: float, restarts: bool = False) -> None:
        """Take the next frame, or None if it was dropped. One that `restarts` follows no other."""
        place, self._count = self._count, self._count + 1
        is_between_runs = place % self._period >= RUN
        if restarts or is_between_runs:
            self._odometry, self._last = Odometry(), None
        if is_between_runs or frame is None or frame.refusal or frame.camera is None:
            return
        surface = Surface.of(frame, self._grid_for(frame.view), frame.view_depth)
        if len(surface.pixels) < FEWEST_PIXELS or (table := Shading(surface).table()) is None:
            return
        is_measured = frame.scale.source in ("ct", "pose")
        scale = abs(math.log(frame.scale.factor)) if is_measured else math.nan
        self._tables.append(table.astype(np.float16))
        self._rows[place] = *self._gaps(frame, seconds), self._ct_residual(frame, surface), scale

    def residuals(self) -> dict[int, FrameResiduals]:
        """Return those of the frames that were measured, by their places in the stream."""
        if not self._tables:
            return {}
        light = Light.fit(self._tables)
        rows = zip(self._rows.items(), self._tables, strict=True)
        return {place: FrameResiduals(light.residual(table), *row) for (place, row), table in rows}

    def _gaps(self, frame: DepthFrame, seconds: float) -> tuple[float, float]:
        """Where the odometry fails, motion explains none of the change since the last frame."""
        pyramid = self._builder_for(frame.view)(frame)
        last, self._last = self._last, pyramid
        self._odometry.register(pyramid, seconds)
        if step := self._odometry.step:
            return step.alignment.shape_gap, _change(pyramid, step.keyframe.pyramid)
        return (_change(pyramid, last) if last else math.nan,) * 2

    def _ct_residual(self, frame: DepthFrame, surface: Surface) -> float:
        pose = frame.localization.pose if frame.localization else None
        if self._caster is None or pose is None:
            return math.nan
        rays = (surface.rays @ pose[:3, :3].T).astype(np.float32)
        cast = self._caster.cast_bundles(pose[None, :3, 3], rays[None])[0][0]
        gaps = surface.at(surface.log_range) - np.log(cast.clip(1e-6, 1))
        return float(np.abs(gaps - np.median(gaps)).clip(max=NOT_IN_CT).mean())


def _change(first: ImagePyramid, second: ImagePyramid) -> float:
    """Return the interquartile range of the log ratio of two frames' ranges, pixel by pixel."""
    with np.errstate(invalid="ignore", divide="ignore"):
        ratios = np.log(first.levels[0].ranges / second.levels[0].ranges)
    known = ratios[np.isfinite(ratios)]
    return float(np.subtract(*np.percentile(known, [75, 25]))) if known.size else math.nan
