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
from mde_core.utils.extras import needs_extra
from mde_core.view.frame import DepthFrame, Scale
from mde_core.view.localization import Localization

if TYPE_CHECKING:
    from mde_core.anatomy.ct import CtAirway

NO_CT_SCALE = "the CT gives no scale"
NO_POSE_SCALE = "the tracker disagrees with the CT"
GATE = 3.0  # In deviations. Of two scales that differ by more, the CT's is taken.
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


def combined(ct: Scale, poses: Scale, tracker_error: float) -> Scale:
    """Weigh the CT's scale and the poses' by their errors.

    `tracker_error` is that of the logarithm of the tracker's lengths, which the poses cannot see.
    """
    assert ct.deviation is not None
    if poses.deviation is None:
        return ct
    variance = ct.deviation**2 + poses.deviation**2 + tracker_error**2
    apart, gain = math.log(poses.factor / ct.factor), ct.deviation**2 / variance
    if apart**2 > GATE**2 * variance:
        return ct
    deviation = ct.deviation * math.sqrt(1 - gain)
    return replace(ct, factor=ct.factor * math.exp(gain * apart), deviation=deviation)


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
        self._clock, self._elapsed = Clock(), 0.0
        self._tracker = SEARCHING  # The latest result that judged the tracker.
        self.epoch += 1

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
        elapsed = self._advance(seconds)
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
        if recent.tracker != "absent":
            self._tracker = recent
        if otherwise.scale.source == "pose" and self._tracker.tracker == "disagrees":
            note = f"{NO_POSE_SCALE}: {self._tracker.tracker_note}"
            otherwise = replace(own, scale=replace(own.scale, note=note, problem=note))
        if scale is None:
            why = recent.note or "the frame does not fit a recent pose"
            note = "; ".join(filter(None, [f"{NO_CT_SCALE}: {why}", otherwise.scale.note]))
            return replace(otherwise, scale=replace(otherwise.scale, note=note), localization=found)
        fitted = Scale(scale[0], "ct", deviation=scale[1])
        if otherwise.scale.source == "pose":
            from_poses = replace(otherwise.scale, factor=otherwise.scale.factor / own.scale.factor)
            fitted = combined(fitted, from_poses, self._tracker.tracker_scale_error or 0)
        return replace(own.rescaled(fitted), localization=found, odometry=otherwise.odometry)

    def _advance(self, seconds: float | None) -> float:
        """Return the frame's time on a clock that starts at 0 and never goes back."""
        last = self._clock.newest
        if seconds is None:
            seconds = 0.0 if math.isinf(last) else last + 1 / DEFAULT_FRAME_RATE
        if self._clock.restarts(seconds):
            self._elapsed, self._tracker, self.epoch = 0.0, SEARCHING, self.epoch + 1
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
