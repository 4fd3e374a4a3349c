"""Reads from a recording the two tracks that are compared: the camera's, and the sensor's."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise

import numpy as np
from tqdm import tqdm

from mde_core.calibration.hand_eye.board import BoardTracker
from mde_core.calibration.hand_eye.motions import SPANS, STEP, CameraMotions, CameraTrack
from mde_core.geometry.camera import Camera
from mde_core.geometry.clock import mark_stamps
from mde_core.geometry.pose import StampedPose, Tracking
from mde_core.geometry.pose_buffer import LONGEST_DELAY_MS
from mde_core.geometry.trajectory import Trajectory
from mde_core.io.sources.source import FrameSource, InputFrame
from mde_core.odometry.odometry import Odometry
from mde_core.odometry.pyramid import PyramidBuilder
from mde_core.pipeline.estimator import DepthEstimator
from mde_core.pipeline.playback import Playback
from mde_core.utils.errors import CalibrationError, InputError

# In seconds: the motion that is needed, the motion that is enough, and the most video to search.
LEAST_MOTION, ENOUGH_MOTION, LONGEST = 3.0, 60.0, 600.0
CHECK_EVERY = 150  # Frames.
Placed = tuple[Tracking, float]  # A frame's pose, and the range to what it shows.


@dataclass(frozen=True, eq=False)
class Recording:
    """Both tracks, on the clock that the frames' poses were looked up by."""

    camera: CameraTrack
    log: Trajectory  # The sensor's pose at each frame's time, as if the video had no delay.
    has_board: bool = False  # The camera's lengths are then in squares, and otherwise the model's.


def read_recording(source: FrameSource, estimator: DepthEstimator, start: float = 0.0) -> Recording:
    """Follow the camera from `start` seconds into a source, until it has moved enough."""
    if not source.has_tracking:
        raise InputError("give the tracker's poses with --poses, or a bag's TF with --pose-frame")
    if not source.calibrated:
        raise CalibrationError(
            f"{source.path} has no calibration; give --camera YAML, or --fov DEG"
        )
    follower, log, last_seen = _Follower(source, estimator), [], 0.0
    for item, tracking in _frames(source, start):
        log.append(_stamped(tracking))
        last_seen = last_seen if tracking.pose is None else tracking.seconds
        # Motion during a long dropout is of no use.
        if tracking.seconds - last_seen <= LONGEST_DELAY_MS / 1e3:
            follower.take(item, tracking.seconds)
        if len(log) % CHECK_EVERY == 0 and follower.best()[0] >= ENOUGH_MOTION:
            break
    follower.playback.finish()
    if sum(pose.is_valid for pose in log) < 2:
        raise InputError(
            f"no frame{f' after {start:g} s' * bool(start)} has a pose near its time; the poses "
            "may be on another clock, or from another recording"
        )
    seconds, track = follower.best()
    if track is None or seconds < LEAST_MOTION:
        follower.playback.require_fitting_calibration()
        raise InputError(
            f"the camera could be followed through {seconds:.1f} s of motion, and "
            f"{LEAST_MOTION:g} s are needed: {follower.obstacle(log)}"
        )
    return Recording(track, Trajectory.from_poses(log), track.segments[0].startswith("board"))


def _frames(source: FrameSource, start: float) -> Iterator[tuple[InputFrame, Tracking]]:
    """Yield frames at about 30 Hz, from the first with a pose to the end of its clock or world."""
    items = tqdm(source, "follow the camera", source.count or None, unit="frame")
    tracked = ((item, item.tracking) for item in items if item.tracking)
    first, origin, last = None, None, -np.inf
    for (item, tracking), is_wild, restarts in mark_stamps(tracked, lambda each: each[1].seconds):
        seconds, has_pose = tracking.seconds, tracking.pose is not None
        if is_wild:
            continue
        origin = seconds if origin is None else origin
        elapsed = seconds - origin if item.seconds is None else item.seconds
        if first is None:
            if elapsed < start or not has_pose:
                continue
            first = tracking
        elif restarts or item.restarts or seconds > first.seconds + LONGEST:
            return
        if has_pose and tracking.parent_frame != first.parent_frame:
            return
        if seconds - last > 0.7 * STEP:
            last = seconds
            yield item, tracking


def _stamped(tracking: Tracking) -> StampedPose:
    if tracking.pose is None:
        return StampedPose(tracking.seconds, (np.nan,) * 3, (np.nan,) * 4, "")
    return StampedPose.from_matrix(tracking.seconds, tracking.pose, "")


class _Follower:
    """Places each frame over a board if it shows one, and otherwise by the odometry."""

    def __init__(self, source: FrameSource, estimator: DepthEstimator) -> None:
        self.playback = Playback(estimator, source)
        self._board, self._odometry = BoardTracker(), Odometry()
        self._builder_for = lru_cache(maxsize=1)(PyramidBuilder)
        self._over_board: list[Placed] = []
        self._in_airway: list[Placed] = []
        self._rejections: Counter[str] = Counter()

    def take(self, item: InputFrame, seconds: float) -> None:
        camera = item.calibration
        if isinstance(camera, Camera) and (
            placed := self._board.register(item.rgb, camera, seconds)
        ):
            self._over_board.append(placed)
            return
        # The poses are still in the wrong frame, so the pipeline must not use them.
        result = self.playback(replace(item, tracking=None))
        if result.rejection or (frame := result.frame) is None:
            self._rejections[result.rejection or ""] += 1
            return
        pyramid = self._builder_for(frame.view)(frame)
        tracking = self._odometry.register(pyramid, seconds)
        if tracking.pose is not None and np.isfinite(pyramid.median_range):
            self._in_airway.append((tracking, pyramid.median_range))

    def best(self) -> tuple[float, CameraTrack | None]:
        """Return the better track and its seconds of motion. A board is the more exact."""
        board, airway = _motion_of(self._over_board), _motion_of(self._in_airway)
        return board if board[0] >= min(2 * LEAST_MOTION, airway[0]) and board[1] else airway

    def obstacle(self, log: list[StampedPose]) -> str:
        """Say what most likely kept the camera from being followed for longer."""
        if (seconds := _covered(log)) < LEAST_MOTION + SPANS[-1]:
            return (
                f"the poses cover only {seconds:.1f} s of the video. Record for longer, or check "
                "whether they are on another clock"
            )
        if sum(self._rejections.values()) > len(log) / 2:
            reason = self._rejections.most_common(1)[0][0]
            return (
                f"most frames were refused ({reason}). A board needs --camera, and must be in focus"
            )
        return "move and steer the scope smoothly, with a clear view, at 10 frames a second or more"


def _covered(log: list[StampedPose]) -> float:
    """Return the seconds for which there are poses."""
    return sum(b.seconds - a.seconds for a, b in pairwise(log) if a.is_valid and b.is_valid)


def _motion_of(frames: list[Placed]) -> tuple[float, CameraTrack | None]:
    if not frames:
        return 0.0, None
    rows = [(each.seconds, each.pose, each.parent_frame, reach) for each, reach in frames]
    track = CameraTrack(*map(np.array, zip(*rows, strict=True)))
    return CameraMotions.of(track).moving.seconds, track
