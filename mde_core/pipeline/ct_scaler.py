"""Localizes a stream's frames in the patient's CT, and gives their depth the CT's scale."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from mde_core.geometry.clock import Clock
from mde_core.geometry.pose import Tracking
from mde_core.io.video.container import DEFAULT_FRAME_RATE
from mde_core.localization.width import PatientWidth
from mde_core.utils.extras import needs_extra
from mde_core.view.frame import DepthFrame, Scale
from mde_core.view.localization import Localization

if TYPE_CHECKING:
    from mde_core.anatomy.ct import CtAirway

NO_CT_SCALE = "the CT gives no scale"
NO_POSE_SCALE = "the tracker disagrees with the CT"
MISFIT = "the CT does not fit the video; is it this patient's, and is neither of them mirrored?"
UNNAMED = "not every airway of the CT has a name"
LONGEST_STEP = 5.0  # Seconds. A wild stamp must not carry the hypotheses out of the patient.
NO_EPOCH = 0
SEARCHING = Localization("searching", note="no frame has been localized yet")
UNCALIBRATED = Localization("searching", note="localization needs the camera's calibration")


def read_ct(path: str | Path) -> "CtAirway":
    """Prepare the airway in a mask or a mesh file, or refuse the file with the reason."""
    with needs_extra("localization"):
        from mde_core.anatomy.ct import load_ct
    return load_ct(path)


def misfit_warnings(fits: Sequence[bool]) -> list[str]:
    """Warn if the CT did not fit at any time. `fits` holds each frame's `ct_fits`."""
    misfits = len(fits) - sum(fits)
    return [f"in {misfits} of {len(fits)} frames, {MISFIT}"] * bool(misfits)


class CtScaler:
    """Rescales each frame's depth while the scope is tracked. It starts afresh when time does.

    With `is_deferred`, a frame's scale is fitted from the last pose found, and the slower work of
    localizing that frame is left in `deferred` for one other thread to call.
    """

    def __init__(self, ct: "CtAirway") -> None:
        from mde_core.localization.localizer import Localizer

        self.ct, self._localizer = ct, Localizer(ct)
        self.is_deferred = False
        self.deferred: Callable[[], Localization] | None = None
        self.epoch = NO_EPOCH  # It counts each time that the stream starts afresh.
        self._recent = (self.epoch, SEARCHING)  # One value, since the other thread replaces it.
        self.restart()

    def restart(self) -> None:
        """Forget the frames seen so far."""
        self._clock = Clock()
        self._start_epoch()

    def __call__(
        self,
        own: DepthFrame,
        otherwise: DepthFrame,
        seconds: float | None,
        tracking: Tracking | None = None,
    ) -> DepthFrame:
        """Return `own`, which has the model's scale, at the CT's, or else the frame `otherwise`.

        A frame with no time follows the last one at the usual video rate.
        """
        before, elapsed = self._elapsed, self._advance(seconds)
        localize = partial(self._localize, own, tracking, self.epoch, elapsed, self._clock.newest)
        found, scale = None, None
        if self.is_deferred:
            self.deferred, (epoch, recent) = localize, self._recent
            recent = recent if epoch == self.epoch else SEARCHING
            scale = self._localizer.scale_of(own, elapsed, recent) if own.camera else None
        else:
            found = recent = localize()
            if found.scale is not None and found.scale_deviation is not None:
                scale = found.scale, found.scale_deviation
        otherwise = self._unless_faulty(own, otherwise, recent)
        if scale is None:
            why = recent.note or "the frame does not fit a recent pose"
            note = "; ".join(filter(None, [f"{NO_CT_SCALE}: {why}", otherwise.scale.note]))
            return replace(otherwise, scale=replace(otherwise.scale, note=note), localization=found)
        fitted = Scale(scale[0], "ct", deviation=scale[1])
        if otherwise.scale.source == "pose":
            by_poses = replace(otherwise.scale, factor=otherwise.scale.factor / own.scale.factor)
            self._width.update(fitted, by_poses, max(elapsed - before, 0))
        fitted = self._width.corrected(fitted, self._judged.tracker_scale_error or 0)
        return replace(own.rescaled(fitted), localization=found, odometry=otherwise.odometry)

    def _start_epoch(self) -> None:
        self._elapsed, self._width = 0.0, PatientWidth()
        self._judged = SEARCHING  # The latest result that judged the tracker.
        self.epoch += 1

    def _unless_faulty(
        self, own: DepthFrame, scaled: DepthFrame, recent: Localization
    ) -> DepthFrame:
        """Return `scaled`, or `own` if its scale comes from a tracker that the CT contradicts."""
        if recent.tracker != "absent":
            self._judged = recent
        if self._judged.tracker != "disagrees":
            return scaled
        self._width = PatientWidth()
        if scaled.scale.source != "pose":
            return scaled
        note = f"{NO_POSE_SCALE}: {self._judged.tracker_note}"
        return replace(
            own, scale=replace(own.scale, note=note, problem=note), odometry=scaled.odometry
        )

    def _advance(self, seconds: float | None) -> float:
        """Return the frame's time on a clock that starts at 0 and never goes back."""
        last = self._clock.newest
        if seconds is None:
            seconds = 0.0 if math.isinf(last) else last + 1 / DEFAULT_FRAME_RATE
        if self._clock.restarts(seconds):
            self._start_epoch()
        elif not math.isinf(last):
            self._elapsed += min(max(self._clock.newest - last, 0), LONGEST_STEP)
        return self._elapsed

    def _localize(
        self,
        frame: DepthFrame,
        tracking: Tracking | None,
        epoch: int,
        elapsed: float,
        seconds: float,
    ) -> Localization:
        if epoch != self._recent[0]:
            self._localizer.reset()
        try:
            found = self._localizer(frame, elapsed, tracking) if frame.camera else UNCALIBRATED
        except Exception:
            self._recent = NO_EPOCH, SEARCHING  # Its state may be half updated.
            raise
        self._recent = epoch, found
        return replace(found, seconds=seconds)
