"""Scores the tracking in the CT against the true poses (docs/localization.md)."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby, pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mde_core.evaluation.statistics import mean, percentile
from mde_core.evaluation.true_poses import FARTHEST_WALL, IN_THE_CT, TruePoses
from mde_core.geometry.pose import angle, relative
from mde_core.io.sources.airways import AirwayLabel, read_airways
from mde_core.io.sources.source import FrameSource, InputFrame
from mde_core.pipeline.ct_scaler import misfit_warnings
from mde_core.utils.arrays import Array, length
from mde_core.utils.units import MM
from mde_core.view.localization import Localization

if TYPE_CHECKING:
    from mde_core.anatomy.tree import AirwayTree

NEAR_MM, FAR_MM = 5.0, 10.0
ELLIPSOID = 7.815  # The chi-square that holds 95% in three dimensions.
FIGURES = (
    *("tracked_share", "position_error_mm", "position_error_p95_mm", "angle_error_deg"),
    *("within_5mm_share", "over_10mm_share", "within_covariance_share"),
    *("airway_right_share", "airway_right_clear_share", "recovery_s"),
)


class TrackedFrame(NamedTuple):
    """One frame's localization beside its truth. An error is NaN unless both have a pose."""

    seconds: float  # On the true poses' clock.
    found: Localization
    label: AirwayLabel
    has_truth: bool = False
    error_mm: float = np.nan
    error_deg: float = np.nan
    is_within_covariance: float = np.nan

    @property
    def is_named_right(self) -> bool:
        """Labels may count the intermedius as part of the right lower lobe."""
        names = self.found.airway, self.label.airway
        return names[0] == names[1] or names == ("intermedius", "right_lower")


@dataclass
class Track:
    """One model's localization of one sequence."""

    frames: list[TrackedFrame] = field(default_factory=list)
    has_names: bool = False
    warnings: list[str] = field(default_factory=list)

    def problems(self) -> list[str]:
        return self.warnings + misfit_warnings([frame.found.ct_fits for frame in self.frames])


class TrackScorer:
    """Fills a `Track`. Poses that are not in the CT's frame, such as a robot's, are no truth."""

    def __init__(self, source: FrameSource, tree: "AirwayTree") -> None:
        self._true_poses, self._tree = TruePoses(source), tree
        self._labels = {} if source.is_bag else read_airways(source.path)
        self._is_in_ct: bool | None = None
        self.track = Track(has_names=bool((tree.names != "").any()))

    def add(self, item: InputFrame, found: Localization) -> TrackedFrame:
        truth = self._true_poses(item)
        pose = truth.pose if truth.pose is not None and self._is_truth(truth.pose) else None
        errors = _errors(found, pose) if pose is not None else ()
        label = self._labels.get(item.number, AirwayLabel())
        frame = TrackedFrame(truth.seconds, found, label, pose is not None, *errors)
        self.track.frames.append(frame)
        return frame

    def _is_truth(self, pose: Array) -> bool:
        if self._is_in_ct is None:
            away = length(self._tree.points - pose[:3, 3]).min()
            self._is_in_ct = bool(away <= FARTHEST_WALL)
            if not self._is_in_ct:
                self.track.warnings.append(
                    f"the tracking is not scored, since the first true pose lies {away / MM:.0f} "
                    f"mm from the CT's airway. {IN_THE_CT}"
                )
        return self._is_in_ct


def _errors(found: Localization, truth: Array) -> tuple[float, ...]:
    if found.pose is None or found.covariance is None:
        return ()
    off = found.pose[:3, 3] - truth[:3, 3]
    return (
        float(np.linalg.norm(off) / MM),
        float(np.degrees(angle(relative(found.pose, truth)[0]))),
        float(off @ np.linalg.solve(found.covariance[:3, :3], off) <= ELLIPSOID),
    )


def score_tracks(tracks: list[Track]) -> dict[str, float]:
    """Return `FIGURES` over all the frames, and the counts of smears. NaN is what has no truth."""
    frames = [frame for track in tracks for frame in track.frames]
    errors = np.array([frame.error_mm for frame in frames])
    is_clear = np.array([frame.has_truth and not frame.label.is_smeared for frame in frames])
    named = [f for track in tracks if track.has_names for f in track.frames if f.label.airway]
    waits = np.array([wait for track in tracks for wait in _recoveries(track.frames)])

    def share(values: Array | list[bool]) -> float:
        return mean(np.array(values, float))

    return {
        "tracked_share": share([frame.found.state == "tracking" for frame in frames]),
        "position_error_mm": percentile(errors, 50),
        "position_error_p95_mm": percentile(errors, 95),
        "angle_error_deg": percentile(np.array([frame.error_deg for frame in frames]), 50),
        "within_5mm_share": share(errors[is_clear] <= NEAR_MM),
        "over_10mm_share": share(errors[~np.isnan(errors)] > FAR_MM),
        "within_covariance_share": mean(np.array([f.is_within_covariance for f in frames])),
        "airway_right_share": share([f.is_named_right for f in named if f.found.pose is not None]),
        "airway_right_clear_share": share(
            [f.is_named_right for f in named if not f.label.is_smeared]
        ),
        "recovery_s": float(waits.max()) if len(waits) else np.nan,
        "smears": len(waits),
        "smears_recovered": int(np.isfinite(waits).sum()),
    }


def _recoveries(frames: list[TrackedFrame]) -> Iterator[float]:
    """Yield the seconds from each smear's end to a pose within 10 mm, or Inf if none follows."""
    runs = [list(run) for _, run in groupby(frames, lambda frame: frame.label.is_smeared)]
    for before, run in pairwise(runs):
        if before[0].label.is_smeared and any(frame.has_truth for frame in run):
            again = (frame.seconds for frame in run if frame.error_mm <= FAR_MM)
            yield next(again, np.inf) - run[0].seconds
