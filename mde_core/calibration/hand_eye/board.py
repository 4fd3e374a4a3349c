"""The camera's poses over a calibration board, and OpenCV's hand-eye solver for them.

A view does not know where on the board it lies. So each takes the place, among all that the grid
allows, that follows on from the frame before.
"""

from itertools import product

import cv2
import numpy as np

from mde_core.calibration.boards import BoardFinder, BoardView
from mde_core.calibration.hand_eye.motions import CameraTrack, SensorTrack
from mde_core.geometry.camera import Camera
from mde_core.geometry.pose import StampedPose, Tracking, angle, pose_matrix
from mde_core.geometry.trajectory import interpolate
from mde_core.utils.arrays import Array, length

SEARCH_EVERY = 1.0  # Seconds between searches while no board is in view.
LONGEST_GAP = 0.25  # Seconds after which a view starts a new segment.
LARGEST_SLIP, LARGEST_TURN = 0.3, np.radians(20)  # From the prediction: in squares, and an angle.
LARGEST_ERROR = 0.05  # Of the corners, in squares.
MOST_POSES = 60  # OpenCV pairs each with every other.
# The rotations that take a square grid to itself.
SYMMETRIES = [
    np.column_stack([x, y, np.cross(x, y)])
    for x, y in product([(1, 0, 0), (0, 1, 0), (-1, 0, 0), (0, -1, 0)], repeat=2)
    if not np.dot(x, y)
]


class BoardTracker:
    """Follows one camera over a checkerboard or a ChArUco board. Lengths are in squares."""

    def __init__(self) -> None:
        self._finder, self._segment = BoardFinder(), 0
        self._searched = self._seen = -np.inf
        self._poses: list[StampedPose] = []  # The segment's last two.

    def register(self, rgb: Array, camera: Camera, seconds: float) -> tuple[Tracking, float] | None:
        """Return a frame's pose and its range to the board, or None if it shows no board."""
        if self._seen + SEARCH_EVERY < seconds < self._searched + SEARCH_EVERY:
            return None
        self._searched = seconds
        view = self._finder.detect(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY))
        if view is None or (pose := _pose_over(view, camera.for_frame(*rgb.shape[1::-1]))) is None:
            return None
        distance = float(length(pose[:3, 3]))
        if (
            seconds - self._seen > LONGEST_GAP
            or (placed := self._placed(pose, view, seconds)) is None
        ):
            placed, self._poses, self._segment = pose, [], self._segment + 1
            placed[:2, 3] += view.squares.mean(axis=0) - view.squares[0]
        name, self._seen = f"board_{self._segment}", seconds
        self._poses = [*self._poses[-1:], StampedPose.from_matrix(seconds, placed, name)]
        return Tracking(seconds, placed, name), distance

    def _placed(self, pose: Array, view: BoardView, seconds: float) -> Array | None:
        """Move a pose about the view's centre into the segment's frame, if it follows on."""
        before, last = self._poses[0], self._poses[-1]
        expected = last if before is last else interpolate(before, last, seconds)
        to_segment = expected.matrix @ np.linalg.inv(pose)
        symmetry = max(SYMMETRIES, key=lambda each: np.sum(each * to_segment[:3, :3]))
        centre = symmetry[:, :2] @ (view.squares.mean(axis=0) - view.squares[0])
        shift = (to_segment[:3, 3] - centre) * (1, 1, 0)
        turn = angle(symmetry.T @ to_segment[:3, :3])
        if length(shift - shift.round()) > LARGEST_SLIP or turn > LARGEST_TURN:
            return None
        to_segment[:3, :3], to_segment[:3, 3] = symmetry, centre + shift.round()
        return np.asarray(to_segment @ pose)


def _pose_over(view: BoardView, camera: Camera) -> Array | None:
    """Return the camera's 4 x 4 pose about the centre of the view's corners, if they fit one."""
    rays = camera.unproject(view.pixels)
    if not (rays[:, 2] > 0.1).all():
        return None
    points = np.pad(view.squares - view.squares.mean(axis=0), ((0, 0), (0, 1)))
    found, turn, shift = cv2.solvePnP(points, rays[:, :2] / rays[:, 2:], np.eye(3), np.zeros(5))
    board = np.eye(4)
    board[:3, :3], board[:3, 3] = cv2.Rodrigues(turn)[0], shift.ravel()
    errors = length(np.cross(points @ board[:3, :3].T + board[:3, 3], rays))
    return np.linalg.inv(board) if found and errors.mean() < LARGEST_ERROR else None


def solve_rotation(track: CameraTrack, sensor: SensorTrack, delay: float) -> Array | None:
    """Return Park and Martin's rotation for the longest segment, unless its motion is degenerate.

    Their rotation does not depend on the squares' size, which is still unknown.
    """
    logged = sensor.at(track.times - delay)
    names, counts = np.unique(track.segments, return_counts=True)
    rows = np.flatnonzero((track.segments == names[counts.argmax()]) & np.isfinite(logged[:, 0]))
    if len(rows) < 3:
        return None
    rows = rows[:: -(-len(rows) // MOST_POSES)]
    hands = np.array([pose_matrix(row[:3], row[3:]) for row in logged[rows]])
    boards = np.linalg.inv(track.poses[rows])
    parts = (list(each[:, :3, part]) for each in (hands, boards) for part in (slice(3), 3))
    rotation, _ = cv2.calibrateHandEye(*parts, method=cv2.CALIB_HAND_EYE_PARK)
    is_proper = np.isfinite(rotation).all() and np.isclose(np.linalg.det(rotation), 1)
    return rotation if is_proper else None
