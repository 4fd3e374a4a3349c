"""Localizes a stream's frames from the video, and from a tracker's poses where there are any.

The video is tracked on its own evidence, so that it can tell when the tracker is wrong. A tracker
that has agreed with it then stands in on most frames, and bridges the spells in which it is lost.
"""

from dataclasses import replace

import numpy as np

from mde_core.anatomy.ct import CtAirway
from mde_core.geometry.pose import Tracking
from mde_core.localization.anchor import Anchor
from mde_core.localization.prior import wall_costs
from mde_core.localization.registration import Fits
from mde_core.localization.scale import fit_near, newer_scale, scale_of_fit
from mde_core.localization.tracker import TrackerRegistration
from mde_core.localization.tracker_stream import TrackerPose, TrackerStream
from mde_core.localization.video import WIDEST, VideoLocalizer, airway_at, published_covariance
from mde_core.utils.arrays import Array, length
from mde_core.utils.units import MM
from mde_core.view.frame import DepthFrame
from mde_core.view.localization import Localization, PoseSource

CHECK_PERIOD = 0.14  # The most seconds for which the tracker stands in for video that is tracked.
# The most seconds that are bridged: in all, and with no frame whose depth fits the pose.
LONGEST_BRIDGE, LONGEST_BLIND = 10.0, 3.0
IN_THE_WALL = 8.0  # The wall's cost at which a pose has left the airway.
RESTING = 5 * MM  # A second. The video gives a scope at rest up to this speed.
RAYS = 200
BRIDGING = "the pose rests on the tracker"
CONTRADICTION = "the video and the tracker give different poses"
REPEATS = "it repeats its last pose"


class Localizer:
    """Localizes the frames of one stream, in order, from each frame and those before it."""

    def __init__(self, ct: CtAirway) -> None:
        self._ct, self._video = ct, VideoLocalizer(ct)
        self.reset()

    def reset(self) -> None:
        """Forget the frames seen so far."""
        self._video.reset()
        self._start_world(None)
        self._checked = self._confirmed = Localization("searching")  # The video's last, and pose.
        self._seconds = self._fitted_at = -np.inf

    def __call__(
        self, frame: DepthFrame, seconds: float, tracking: Tracking | None = None
    ) -> Localization:
        """Localize a frame whose depth has the model's own scale. `seconds` is on any clock."""
        period, self._seconds = seconds - self._seconds, seconds
        if tracking is None:
            return self._check(frame, seconds, None)
        if tracking.pose is None:
            return replace(self._check(frame, seconds, None), tracker_note=tracking.missing)
        if tracking.parent_frame != self._world:
            self._start_world(tracking.parent_frame)
        if (tracked := self._stream(seconds, tracking.pose)) is None:
            return replace(self._check(frame, seconds, None), tracker_note=REPEATS)
        found = self._fused(frame, tracked, period)
        if not found.ct_fits:  # Poses in the wrong CT say nothing of the tracker.
            self._registration = TrackerRegistration()
        elif found.pose is not None and self._registration.contradicts(tracked):
            found = Localization("lost", note=CONTRADICTION, seconds=seconds)
        state, note = self._registration.status(tracked)
        error = self._registration.errors.scale_error
        return replace(found, tracker=state, tracker_note=note, tracker_scale_error=error)

    def scale_of(
        self, frame: DepthFrame, seconds: float, recent: Localization
    ) -> tuple[float, float] | None:
        """Return a newer frame's scale factor and the deviation of its logarithm, or None.

        It is None unless `recent` is tracking, is at most a quarter of a second old, and leads to a
        pose that fits the frame. It changes nothing, so another thread may call it at any time.
        """
        return newer_scale(self._ct.caster, frame, seconds, recent)

    def _start_world(self, name: str | None) -> None:
        self._world, self._stream, self._registration = name, TrackerStream(), TrackerRegistration()
        self._checked_at: TrackerPose | None = None

    def _fused(self, frame: DepthFrame, tracked: TrackerPose, period: float) -> Localization:
        seconds, expected = tracked.seconds, self._registration.predicted(tracked)
        if expected is None:
            return self._check(frame, seconds, tracked)
        fit = fit_near(
            self._ct.caster, frame, self._confirmed, expected.pose, expected.covariance, RAYS
        )
        is_due = seconds + period - self._checked.seconds > CHECK_PERIOD
        is_held = self._checked is self._confirmed and self._checked_at is not None
        if is_due or not is_held or fit is None:
            found = self._check(frame, seconds, tracked, is_guided=True)
            if found.pose is None:
                return self._bridged(found, expected, fit)
            if fit is None or self._registration.status(tracked)[0] != "registered":
                return found
        covariance = published_covariance(fit.covariances[0, :6, :6], fit.ranges[0])
        return self._located(expected, fit, covariance, "both")

    def _check(
        self,
        frame: DepthFrame,
        seconds: float,
        tracked: TrackerPose | None,
        is_guided: bool = False,
    ) -> Localization:
        """Track the video, and hold the tracker against it."""
        motion, last = None, self._checked_at
        if is_guided and tracked and last and last.run == tracked.run:
            motion = tracked.motion_since(last)
        found = self._checked = self._video(frame, seconds, motion)
        self._checked_at = tracked
        if found.pose is not None and found.covariance is not None:
            self._confirmed, self._fitted_at = found, seconds
            if tracked:
                self._registration.observe(tracked, found.pose, found.covariance)
        return found

    def _bridged(self, lost: Localization, expected: Anchor, fit: Fits | None) -> Localization:
        """Return the tracker's pose for a frame that the video has lost, if it may be sent."""
        if fit is not None:
            self._fitted_at = lost.seconds
        if self._video.doubts_the_ct:
            return lost
        if wall_costs(self._ct.tree, expected.position[None])[0] > IN_THE_WALL:
            return replace(lost, note=f"{lost.note}; the tracker's pose is outside the airway")
        if self._may_be_stuck(expected.tracked):
            return replace(lost, note=f"{lost.note}; the tracker has stopped, and may be stuck")
        if (
            lost.seconds - self._confirmed.seconds > LONGEST_BRIDGE
            or lost.seconds - self._fitted_at > LONGEST_BLIND
            or np.trace(expected.covariance[:3, :3]) > WIDEST**2
        ):
            return replace(lost, note=f"{lost.note}; the gap is too long for the tracker to bridge")
        # The video does not vouch for this fit, so it takes nothing from the covariance.
        found = self._located(expected, fit, expected.covariance, "tracker")
        return replace(found, note=f"{BRIDGING}: {lost.note}")

    def _may_be_stuck(self, tracked: TrackerPose) -> bool:
        """Whether a scope that kept its speed would by now be far from a tracker that stands."""
        assert self._confirmed.velocity is not None
        unseen = min(tracked.still_for, tracked.seconds - self._fitted_at)
        return bool((length(self._confirmed.velocity) - RESTING) * unseen > WIDEST)

    def _located(
        self, expected: Anchor, fit: Fits | None, covariance: Array, source: PoseSource
    ) -> Localization:
        pose = expected.pose if fit is None else fit.poses[0]
        scale, deviation = (None, None) if fit is None else scale_of_fit(fit)
        return Localization(
            "tracking",
            pose,
            covariance,
            airway_at(self._ct.tree, pose[:3, 3]),
            scale,
            deviation,
            seconds=expected.tracked.seconds,
            velocity=expected.velocity[:3],
            residual=None if fit is None else float(fit.noise[0]),
            pose_source=source,
        )
