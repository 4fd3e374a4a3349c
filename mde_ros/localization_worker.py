"""Localizes the newest frame in a thread of its own, once its depth has been published."""

import math
from collections.abc import Callable
from typing import NamedTuple

from std_msgs.msg import Header

from mde_core.pipeline.ct_scaler import MISFIT, SEARCHING, CtScaler
from mde_core.pipeline.outputs.localization import without_pose
from mde_core.pipeline.pipeline import FrameResult
from mde_core.utils.units import NANOSECONDS
from mde_core.view.frame import DepthFrame
from mde_core.view.localization import Localization
from mde_ros.localization_outputs import LocalizationOutputs
from mde_ros.messages import stamp_in
from mde_ros.newest import NewestJobThread

STALE = 0.5  # Seconds of video after which a pose no longer tells where the scope is.
TIMEOUT = 5.0  # Seconds that one frame may take before localization counts as stuck.
# For so many seconds of video after the depth has skipped a frame, localization keeps to this rate.
GIVE_WAY_FOR, GIVE_WAY_HZ = 10.0, 18.0
BEHIND = "localization has fallen behind the video"


class Job(NamedTuple):
    """A frame that waits to be localized."""

    header: Header
    frame: DepthFrame
    localize: Callable[[], Localization]
    epoch: int


class LocalizationWorker:
    """Gives every frame a status, and a pose to each that it tracks in time."""

    def __init__(self, scaler: CtScaler, outputs: LocalizationOutputs) -> None:
        from threadpoolctl import threadpool_limits

        # BLAS's own threads gain nothing on such small matrices, and spin on the depth's cores.
        threadpool_limits(1, "blas")
        self._scaler, self._outputs = scaler, outputs
        scaler.is_deferred = True
        self._latest, self._failure = SEARCHING, ""
        self._epoch = -1  # That of the path and of `_latest`.
        self._newest = 0.0  # The stamp of the last frame that got depth.
        self._depth_skipped = self._due = -math.inf  # Both are stamps.
        self._thread = NewestJobThread[Job]("localization", self._localize)

    def submit(self, header: Header, result: FrameResult) -> None:
        """Take what became of a frame. One with depth must come from the depth's thread at once."""
        if result.frame and (localize := self._scaler.deferred):
            self._newest = _seconds(header)
            job = Job(header, result.frame, localize, self._scaler.epoch)
            if skipped := job if self._gives_way(self._newest) else self._thread.submit(job):
                self._report_skipped(skipped.header)
        elif result.outcome == "skipped":
            self._depth_skipped = _seconds(header)
            self._report_skipped(header)
        else:
            found = without_pose(self._latest, result.rejection or "")
            self._outputs.publish_status(header, found, is_own=False)

    def close(self) -> None:
        self._thread.close(TIMEOUT)

    @property
    def is_running(self) -> bool:
        return self._thread.is_running

    def values(self) -> dict[str, object]:
        """What /diagnostics says of localization."""
        latest = self._at(self._newest)
        fits = str(latest.ct_fits).lower()
        return {
            "localization": latest.state,
            "airway": latest.airway,
            "ct_fits": fits,
            "pose_source": latest.pose_source,
            "tracker": latest.tracker,
        }

    def warnings(self) -> list[str]:
        latest = self._latest
        disagreement = [f"localization does not use the poses: {latest.tracker_note}"]
        return [MISFIT] * (not latest.ct_fits) + disagreement * (latest.tracker == "disagrees")

    def errors(self) -> list[str]:
        if not self.is_running or self._thread.busy_for > TIMEOUT:
            return ["localization has stopped answering; restart the node if this lasts"]
        return [self._failure] * bool(self._failure)

    def _gives_way(self, seconds: float) -> bool:
        """Whether to leave a frame out, so that a busy processor has time for all of the depth."""
        period = 1 / GIVE_WAY_HZ
        if abs(seconds - self._depth_skipped) < GIVE_WAY_FOR and 0 < self._due - seconds <= period:
            return True
        self._due = min(max(self._due + period, seconds), seconds + period)
        return False

    def _localize(self, job: Job) -> None:
        if job.epoch != self._epoch:
            self._latest, self._epoch = SEARCHING, job.epoch
            self._outputs.clear_path()
        try:
            found = job.localize()
            is_stale = job.epoch != self._scaler.epoch or self._newest - found.seconds > STALE
            if is_stale and found.pose is not None:
                found = without_pose(found, BEHIND)
            self._latest = found
            self._outputs.publish(job.header, job.frame, found)
            self._failure = ""
        except Exception as error:  # The next frame may work.
            self._failure = f"localization failed: {type(error).__name__}: {error}"
            self._latest = without_pose(self._latest, self._failure)
            self._outputs.publish_status(job.header, self._latest, is_own=False)

    def _report_skipped(self, header: Header) -> None:
        self._outputs.publish_status(header, self._at(_seconds(header)), is_own=False)

    def _at(self, seconds: float) -> Localization:
        """The latest result, if it still holds at this stamp."""
        latest = self._latest
        if self._epoch != self._scaler.epoch:
            return SEARCHING
        is_stale = latest.pose is not None and abs(seconds - latest.seconds) > STALE
        return without_pose(latest, BEHIND) if is_stale else latest


def _seconds(header: Header) -> float:
    return stamp_in(header).stamp / NANOSECONDS
