"""The solver, on tracks that are made up. `test/core/cli/test_hand_eye_command.py` has pictures."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from mde_core import MdeError
from mde_core.calibration.hand_eye.motions import CameraTrack
from mde_core.calibration.hand_eye.recording import Recording
from mde_core.calibration.hand_eye.solve import solve
from mde_core.geometry.pose import pose_matrix
from mde_core.geometry.pose_buffer import HandEye
from mde_core.geometry.trajectory import Trajectory
from mde_core.io.trajectories.hand_eye_file import read_hand_eye

MOUNT = Rotation.from_rotvec((1.9, -0.7, 1.2))
TRUE = HandEye(tuple(MOUNT.apply((0.002, 0, 0.01))), tuple(MOUNT.as_quat()), 0.31)
WORLD = pose_matrix((0.3, -0.2, 0.1), (0.5, -0.1, 0.7, 0.5))


def course(times, seed, turns=(0.4, 0.4, 0.5), advance=0.02):
    """A camera that goes back and forth while it turns by so many radians about x, y and z."""
    rng = np.random.default_rng(seed)
    rates, phases = rng.uniform(0.5, 3, (2, 4, 5)) * [[[1]], [[9]]]
    waves = np.sin(times[:, None, None] * rates + phases).sum(axis=2) / 2
    poses = np.tile(np.eye(4), (len(times), 1, 1))
    poses[:, :3, :3] = Rotation.from_rotvec(waves[:, :3] * turns).as_matrix()
    poses[:, :3, 3] = advance * waves[:, 3:] * poses[:, :3, 2]
    return poses


def disturbed(poses, turns, shifts):
    poses = poses.copy()
    poses[:, :3, :3] = poses[:, :3, :3] @ Rotation.from_rotvec(turns).as_matrix()
    poses[:, :3, 3] += shifts
    return poses


def recording(true=TRUE, seed=0, seconds=10, fault=None, log_seed=None, pace=1.0, **motion):
    """The odometry is 30% too large, drifts, and starts again twice. The log has a dropout."""
    rng, times = np.random.default_rng(seed), np.arange(30 * seconds) / 30
    drift = gaussian_filter1d(rng.normal(size=(2, len(times), 3)), 6, axis=1)
    seen = disturbed(course(times, seed, **motion), 0.04 * drift[0], 0.001 * drift[1])
    seen[:, :3, 3] *= 1.3
    segments = 3 * np.arange(len(times)) // len(times)
    seen = np.linalg.inv(seen[np.searchsorted(segments, segments)]) @ seen
    logged = course(times * pace + true.delay, log_seed or seed, **motion)
    noise = rng.normal(size=(2, len(times), 3))
    logged = WORLD @ logged @ np.linalg.inv(true.matrix)
    logged = disturbed(logged, np.radians(0.3) * noise[0], 2e-4 * noise[1])
    logged = fault(logged) if fault else logged
    quaternions = Rotation.from_matrix(logged[:, :3, :3]).as_quat()
    log = Trajectory(times, logged[:, :3, 3], quaternions * rng.choice((-1, 1), (len(times), 1)))
    log.positions[50:70] = log.quaternions[50:70] = np.nan
    return Recording(CameraTrack(times, seen, segments, np.full(len(times), 0.015)), log)


def errors(result, true=TRUE):
    """Millimetres along the camera's axes, degrees about them, and milliseconds."""
    error = np.linalg.solve(true.matrix, result.hand_eye.matrix)
    turn = np.degrees(Rotation.from_matrix(error[:3, :3]).as_rotvec())
    return np.abs([*error[:3, 3] * 1e3, *turn, (result.hand_eye.delay - true.delay) * 1e3])


def stated(result):
    positions, rotations = np.multiply(result.position_errors, 1e3), result.rotation_errors
    return np.array([*positions, *np.degrees(rotations), result.delay_error * 1e3])


def scaled(factor):
    return lambda poses: (
        poses * np.where(np.isin(np.arange(16), (3, 7, 11)), factor, 1).reshape(4, 4)
    )


@pytest.mark.parametrize(("seed", "lever"), [(1, 0.01), (2, 0.01), (3, 0.0), (4, 0.3)])
def test_any_mounting_and_delay_are_found_within_their_errors(seed, lever):
    rng = np.random.default_rng(seed)
    mount, arm = (Rotation.from_quat(rng.normal(size=4)) for _ in range(2))
    true = HandEye(tuple(arm.apply((0, 0, lever))), tuple(mount.as_quat()), rng.uniform(-0.5, 1))
    result = solve(recording(true, seed), None)
    assert (errors(result, true) < 3 * stated(result)).all()
    assert (stated(result) < (*[1.5 + 30 * lever] * 3, 1.5, 1.5, 1.5, 10)).all()
    assert result.unobservable == result.warnings == ()


def test_the_file_reads_back(tmp_path):
    result = solve(recording())
    result.to_yaml(tmp_path / "hand_eye.yaml")
    read = read_hand_eye(str(tmp_path / "hand_eye.yaml"))
    assert read.matrix == pytest.approx(result.hand_eye.matrix, abs=1e-5)
    assert read.delay == pytest.approx(result.hand_eye.delay, abs=1e-4)


def test_a_straight_run_hides_the_lever_arm_and_the_roll():
    result = solve(recording(turns=(0, 0, 0)))
    assert [note.split(":")[0] for note in result.unobservable] == [
        "the rotation about the optical axis",
        "the lever arm",
    ]
    found = result.hand_eye
    assert found.position == pytest.approx((0, 0, 0), abs=1e-9)
    assert np.isinf(stated(result)).tolist() == [True, True, True, False, False, True, False]
    assert found.matrix[:3, 2] == pytest.approx(TRUE.matrix[:3, 2], abs=0.03)
    assert abs(found.quaternion[2]) < 0.03  # No twist about the direction of travel.
    assert errors(result)[6] < 10


def test_turns_about_one_axis_hide_the_lever_arm_along_it():
    result = solve(recording(turns=(0.6, 0, 0)))
    (note,) = result.unobservable
    assert note.startswith("the lever arm along the picture's x axis")
    lever = MOUNT.inv().apply(result.hand_eye.position)
    assert lever == pytest.approx((0, 0, 0.01), abs=1e-3)
    assert errors(result)[3:6].max() < 1.5


def test_glitches_in_the_log_do_no_harm():
    glitchy = recording()
    glitchy.log.positions[7::40] += 0.3
    glitchy.log.quaternions[20::50] = (0, 1, 0, 0)
    result = solve(glitchy)
    assert (errors(result) < (1, 1, 1, 1, 1, 1, 5)).all()


def test_the_same_way_with_other_turns_is_another_recording():
    with pytest.raises(MdeError, match="another recording"):
        solve(
            replace(
                recording(seconds=30, turns=(0, 0, 0)),
                log=recording(seconds=30, turns=(0, 0, 0.2)).log,
            )
        )


def transposed(poses):
    poses[:, :3, :3] = poses[:, :3, :3].transpose(0, 2, 1).copy()
    return poses


def w_first(poses):
    quaternions = np.roll(Rotation.from_matrix(poses[:, :3, :3]).as_quat(), 1, axis=1)
    poses[:, :3, :3] = Rotation.from_quat(quaternions).as_matrix()
    return poses


def left_handed(poses):
    return np.diag([-1, 1, 1, 1]) @ poses @ np.diag([-1, 1, 1, 1])


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"fault": scaled(1000)}, "unit is wrong, perhaps mm read as m"),
        ({"fault": scaled(0.001)}, "unit is wrong, perhaps m read as mm"),
        ({"fault": np.linalg.inv}, "the transform's direction is reversed"),
        ({"fault": transposed}, "the rotations' direction is reversed"),
        ({"fault": w_first}, "start with w"),
        ({"fault": left_handed}, "mirrored"),
        ({"true": replace(TRUE, delay=-3.5), "seconds": 14}, r"another clock.*Add -3\.[45]\d s"),
        ({"pace": 1.03}, "differ in pace by (2.9|3.0)"),
        ({"log_seed": 7}, "another recording"),
        ({"fault": lambda poses: np.tile(WORLD, (len(poses), 1, 1))}, "another tool"),
    ],
)
def test_a_log_that_does_not_fit_is_refused_with_its_cause(settings, cause):
    with pytest.raises(MdeError, match=cause):
        solve(recording(**settings))


def test_a_slight_difference_in_pace_is_a_warning():
    (warning,) = solve(recording(pace=1.008)).warnings
    assert "frame rate" in warning


def test_a_steady_advance_is_refused():
    steady = recording(turns=(0, 0, 0), advance=0)
    steady.camera.poses[:, 2, 3] += 0.02 * steady.camera.times
    steady.log.positions[:, 0] += 0.02 * steady.camera.times
    with pytest.raises(MdeError, match="too steady"):
        solve(steady)


def test_a_board_of_known_size_checks_the_unit():
    airway = recording()
    poses = scaled(1 / 1.3 / 0.004)(airway.camera.poses)
    track = replace(airway.camera, poses=poses, ranges=airway.camera.ranges / 0.004)
    board = replace(airway, camera=track, has_board=True)
    assert solve(board, 0.004).square == pytest.approx(0.004, rel=0.03)
    with pytest.raises(MdeError, match="perhaps cm read as mm"):
        solve(board, 0.04)
