"""What is remembered of an evaluation: a row of numbers for each frame and method."""

from array import array
from collections import Counter
from dataclasses import dataclass, field
from itertools import accumulate, pairwise

import numpy as np

from mde_core.evaluation.consistency.meter import FrameResiduals
from mde_core.evaluation.gallery import Gallery
from mde_core.evaluation.known import MeasuredLength
from mde_core.evaluation.methods import Method, Prediction
from mde_core.evaluation.metrics import BAND_EDGES_MM, FrameScores, Scores, UncertaintyScores
from mde_core.evaluation.surface import LocalizationErrors
from mde_core.evaluation.tracking import Track, TrackedFrame
from mde_core.io.sources.source import FrameSource
from mde_core.pipeline.scale_tally import ScaleTally
from mde_core.utils.arrays import Array

SCORES = tuple(
    "scale_aligned_absrel" if name == "shape_absrel" else name for name in Scores._fields
)
# The paper's two masks, and the pixels that every method answers.
REGIONS = ("mask", "boundary", "shared")
LOCALIZATION, UNCERTAINTY = LocalizationErrors._fields, UncertaintyScores._fields
COLUMNS = (
    *SCORES,
    "beyond_range_pixels",
    "false_surface_pixels",
    "coverage",
    "flicker",
    "latency_ms",
    *LOCALIZATION,
    *(f"{region}.{name}" for region in REGIONS for name in SCORES),
    *UNCERTAINTY,
    "tracking_error_mm",
    "tracking_error_deg",
)


def row_of(
    scores: FrameScores | None,
    coverage: float,
    flicker: float,
    latency_ms: float,
    localization: LocalizationErrors,
    uncertainty: UncertaintyScores,
    tracked: TrackedFrame | None,
) -> list[float]:
    regions = scores.regions if scores else {}
    return [
        *(scores.overall if scores else Scores()),
        *((scores.beyond_range, scores.false_surfaces) if scores else (np.nan, np.nan)),
        coverage,
        flicker,
        latency_ms,
        *localization,
        *(value for region in REGIONS for value in regions.get(region, Scores())),
        *uncertainty,
        *((tracked.error_mm, tracked.error_deg) if tracked else (np.nan, np.nan)),
    ]


class MethodResults:
    """One method's scores: a row of `COLUMNS` for each frame, and sums for each band of depth."""

    def __init__(self, method: Method, scales: ScaleTally) -> None:
        self.name, self.description = method.name, method.description
        self.steady, self.scale_factor = method.steady, method.scale_factor
        self.scales = scales
        self.known: list[MeasuredLength] = []
        self.residuals: list[list[FrameResiduals]] = []  # For each sequence.
        self.rejections: Counter[str] = Counter()
        self.tracks: list[Track] = []  # With a CT, a model has one for each sequence.
        self.by_error, self.by_flicker = Gallery(), Gallery()
        self._rows = array("f")
        self._band_sums = np.zeros((len(BAND_EDGES_MM) - 1, len(SCORES)))
        self.band_frames = np.zeros_like(self._band_sums)

    def add(self, prediction: Prediction, scores: FrameScores | None, row: list[float]) -> None:
        self._rows.extend(row)
        self.scales.add(prediction.frame)
        if prediction.rejection:
            self.rejections[prediction.rejection] += 1
        if scores:
            bands = np.array(scores.bands)
            self._band_sums += np.nan_to_num(bands)
            self.band_frames += ~np.isnan(bands)

    def column(self, name: str, frames: slice = slice(None)) -> Array:
        table = np.frombuffer(self._rows, np.float32).reshape(-1, len(COLUMNS))
        return table[frames, COLUMNS.index(name)].copy()

    def band_means(self) -> Array:
        return self._band_sums / np.where(self.band_frames, self.band_frames, np.nan)


@dataclass
class Sequence:
    """One source of an evaluation, and how many of its frames have been scored."""

    name: str
    source: FrameSource
    frames: int = 0
    paired: int = 0  # Frames that have a truth.


@dataclass
class Results:
    methods: list[MethodResults]
    sequences: list[Sequence] = field(default_factory=list)
    # One for each frame. Images have NaN for their time.
    names: list[str] = field(default_factory=list)
    seconds: "array[float]" = field(default_factory=lambda: array("d"))

    def spans(self) -> list[slice]:
        """Return the rows of each sequence's frames."""
        ends = accumulate((each.frames for each in self.sequences), initial=0)
        return [slice(*pair) for pair in pairwise(ends)]

    def tracking_problems(self, sequence: int) -> list[str]:
        tracks = (method.tracks[sequence] for method in self.methods if method.tracks)
        return list(dict.fromkeys(problem for track in tracks for problem in track.problems()))

    def sequence_numbers(self) -> Array:
        return np.repeat(np.arange(len(self.sequences)), [each.frames for each in self.sequences])
