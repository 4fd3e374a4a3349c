import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from mde_core import MdeError, Tracking
from mde_core.geometry.pose import StampedPose, pose_matrix
from mde_core.geometry.pose_buffer import HandEye, PoseBuffer
from mde_core.geometry.trajectory import Trajectory

STILL = (0, 0, 0, 1)


def moving(seconds, frame="world"):
    """A pose whose x is its time."""
    return StampedPose(seconds, (seconds, 0, 0), STILL, frame)


def buffer_of(poses, delay=0.0):
    buffer = PoseBuffer(HandEye(delay=delay))
    for pose in poses:
        buffer.insert(pose)
    return buffer


def test_a_mirrored_pose_is_refused():
    with pytest.raises(MdeError, match="mirrored"):
        Tracking(0, np.diag([1.0, -1, 1, 1]))


@pytest.mark.parametrize("rate", [10, 40, 200])
def test_an_old_pose_is_never_taken_for_the_present_one(rate):
    buffer = PoseBuffer(HandEye())
    buffer.insert(StampedPose(0, (0, 0, 0), STILL))
    assert (buffer.at(0.015).pose[0, 3], buffer.at(0.03).pose) == (0, None)
    for seconds in np.arange(1, rate + 1) / rate:
        buffer.insert(StampedPose(seconds, (0.015 * seconds, 0, 0), STILL))
    for seconds in (1.01, 1.05, 1.099):
        assert buffer.at(seconds).pose[0, 3] == pytest.approx(0.015 * seconds)
    assert buffer.at(1.11).pose is None


def test_poses_are_interpolated_delayed_and_carried_to_the_camera():
    turn = Rotation.from_euler("z", [[0], [20]], degrees=True).as_quat()
    buffer = PoseBuffer(HandEye.parse("[0.01, 0, 0, 0, 0, 0, 1]", 50))
    buffer.insert(StampedPose(1.0, (0, 0, 0), turn[0]))
    buffer.insert(StampedPose(1.1, (0, 0, 0), (0, 0, 0, 0)))
    buffer.insert(StampedPose(1.2, (0, 0, 0.004), -turn[1]))
    buffer.insert(StampedPose(3.0, (0, 0, 0), STILL))
    expected = (0.01 * np.cos(np.radians(10)), 0.01 * np.sin(np.radians(10)), 0.002)
    np.testing.assert_allclose(buffer.at(1.15).pose[:3, 3], expected, atol=1e-9)
    assert (buffer.at(2.0).pose, buffer.at(3.5).pose) == (None, None)
    assert buffer.at(3.06).pose is not None
    for seconds in (0.0, 0.01, 0.02, 0.03):
        buffer.insert(StampedPose(seconds, (1, 0, 0), STILL))
    assert buffer.at(1.15).pose is None


@pytest.mark.parametrize("text", ["0 0 0", "0 0 0 0 0 0 0", "5 0 0 0 0 0 1", "a b c d e f g"])
def test_a_bad_hand_eye_is_refused(text):
    with pytest.raises(MdeError, match="hand-eye"):
        HandEye.parse(text)


@pytest.mark.parametrize("pose", [np.eye(3), 2 * np.eye(4), pose_matrix((1, 0, 0), STILL).T])
def test_a_bad_pose_is_refused(pose):
    with pytest.raises(MdeError, match="4 x 4"):
        Tracking(0, pose)


@pytest.mark.parametrize("seconds", [0.05, 0.15, 0.28])
def test_a_turn_is_followed_at_a_constant_rate(seconds):
    turns = Rotation.from_rotvec([[0.3, 0, 0]] * 2) * Rotation.from_rotvec([[0, 0, 0], [0, 0, 2]])
    poses = Trajectory(np.array([0, 0.2]), np.zeros((2, 3)), turns.as_quat(), "base", "tip")
    found = poses.at(seconds)
    expected = turns[0] * Rotation.from_rotvec([0, 0, 10 * seconds])
    np.testing.assert_allclose(found.matrix[:3, :3], expected.as_matrix(), atol=1e-12)
    assert (found.seconds, found.frames) == (seconds, ("base", "tip"))


@pytest.mark.parametrize("stamp", [0.0, 4.7, 5.9, 1e9])
@pytest.mark.parametrize("count", [1, 3])
def test_wild_stamps_cost_a_live_buffer_no_pose(stamp, count):
    buffer = buffer_of([moving(5 + n / 30) for n in range(10)], delay=0.2)
    for n in range(10, 20):
        is_wild = n < 10 + count
        buffer.insert(StampedPose(stamp, (9, 9, 9), STILL) if is_wild else moving(5 + n / 30))
        assert buffer.at(5 + n / 30).pose[0, 3] == pytest.approx(4.8 + n / 30)


def test_the_first_pose_after_a_loop_or_a_long_gap_is_used_at_once():
    buffer = buffer_of(moving(5 + n / 30) for n in range(30))
    for seconds in (9.0, 9.1, 9.2, 9.3, 5.0, 5.1):
        buffer.insert(StampedPose(seconds, (-seconds, 0, 0), STILL))
        assert buffer.at(seconds).pose[0, 3] == -seconds


def test_poses_in_two_frames_are_never_mixed():
    poses = [moving(1.0, "base"), moving(1.1, "base"), moving(1.2, "map"), moving(1.3, "map")]
    assert buffer_of(poses[:2]).at(1.05).parent_frame == "base"
    buffer = buffer_of(poses)
    assert (buffer.at(1.15).pose, buffer.at(1.25).parent_frame) == (None, "map")
    assert list(Trajectory.from_poses(poses[2:])) == poses[2:]
    with pytest.raises(ValueError, match="one pair of frames"):
        Trajectory.from_poses(poses)
