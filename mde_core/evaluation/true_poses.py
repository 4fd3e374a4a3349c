"""The camera's true poses in one source, which localization is scored against."""

from mde_core.geometry.pose import Tracking
from mde_core.geometry.pose_buffer import HandEye
from mde_core.io.sources import sequence
from mde_core.io.sources.source import FrameSource, InputFrame
from mde_core.io.trajectories.feeds import PoseLog
from mde_core.io.trajectories.options import PoseLogOptions
from mde_core.utils.units import MM

FARTHEST_WALL = 40 * MM  # Poses that are farther from the airway are in another frame.
IN_THE_CT = "The poses must be camera-to-world, in metres, in the airway's LPS frame"


class TruePoses:
    """Those of a sequence's `poses.txt`, or of a bag's pose topic."""

    def __init__(self, source: FrameSource) -> None:
        own = source.path / sequence.POSES
        self._log = None
        if own.is_file() and not source.is_bag:
            self._log = PoseLog(own, source.timeline(), HandEye(), PoseLogOptions())
        self.exist = self._log is not None or "pose" in source.topics

    def __call__(self, item: InputFrame) -> Tracking:
        """Return a frame's time on the poses' clock, and its true pose if that is known."""
        if self._log:
            return self._log.tracking(item.number)
        return Tracking(item.time, item.pose.matrix if item.pose else None)
