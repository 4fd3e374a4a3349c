"""What localization says of one frame. Importing this loads none of its heavy dependencies."""

from dataclasses import dataclass
from typing import Literal

from mde_core.utils.arrays import Array

# It is `searching` until it has tracked for the first time, and `lost` whenever it stops.
State = Literal["searching", "tracking", "lost"]
# With `tracker`, the video alone is lost, and the tracker's motion bridges the gap.
PoseSource = Literal["", "video", "both", "tracker"]
# A tracker is `absent` on a frame that has no pose, and only a `registered` one is used.
TrackerState = Literal["absent", "registering", "registered", "disagrees"]

AIRWAYS = (
    *("trachea", "right_main", "right_upper", "intermedius", "right_middle", "right_lower"),
    *("left_main", "left_upper", "left_lower"),
)
LOBES = tuple(name for name in AIRWAYS if name.endswith(("upper", "middle", "lower")))


@dataclass(frozen=True, eq=False)
class Localization:
    """Where the scope is. Whatever may be None is None unless the state is `tracking`.

    A pose that rests on the tracker has no scale and no residual if the frame's depth does not fit.
    """

    state: State
    pose: Array | None = None  # 4 x 4, from the optical frame to the CT's LPS frame, in metres.
    # 6 x 6, as in ROS: x, y and z, then the rotations about the CT's fixed axes.
    covariance: Array | None = None
    airway: str = ""  # Empty unless tracking, and in a tree without names.
    scale: float | None = None  # The factor that takes this frame's model depth to the CT's scale.
    # Of the scale's logarithm. It allows for a patient who is narrower or wider than the CT.
    scale_deviation: float | None = None
    note: str = ""  # Why it is not tracking, or why the pose rests on the tracker.
    ct_fits: bool = True  # False once much clear video has failed to fit this CT.
    seconds: float = 0.0  # The frame's time.
    velocity: Array | None = None  # In the CT's frame, in metres a second.
    residual: float | None = None  # The usual gap between the depth and the CT's, in log range.
    pose_source: PoseSource = ""  # Empty unless tracking.
    tracker: TrackerState = "absent"
    tracker_note: str = ""  # Why the tracker's poses are not used, if it sends any.
    # Of the logarithm of the tracker's lengths over the CT's, as a root mean square.
    tracker_scale_error: float | None = None
