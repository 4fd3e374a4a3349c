import bags
import boards
import cv2
import numpy as np
import pytest
import yaml
from factories import make_camera, save_video
from scipy.spatial.transform import Rotation

from mde_core import Camera, MdeError, calibrate_hand_eye
from mde_core.calibration.boards import BoardFinder, BoardView
from mde_core.calibration.hand_eye import recording
from mde_core.calibration.hand_eye.board import SYMMETRIES, BoardTracker
from mde_core.geometry.pose import pose_matrix
from mde_core.geometry.pose_buffer import HandEye
from mde_core.geometry.trajectory import Trajectory
from mde_core.io.sources.factory import open_input
from mde_core.io.sources.source import ReaderOptions
from mde_core.io.trajectories.hand_eye_file import read_hand_eye
from mde_core.io.trajectories.poses import read_poses, write_poses

MOUNT = Rotation.from_rotvec((-1.1, 2.0, 0.6))
TRUE = HandEye(tuple(MOUNT.apply((0, 0, 0.01))), tuple(MOUNT.as_quat()), 0.14)
SQUARE = 0.003


def sensor_log(times, positions, rotations, unit=1.0):
    rotations = rotations * MOUNT.inv()
    positions = (positions - rotations.apply(TRUE.position) + 0.1) / unit
    return Trajectory(times - TRUE.delay, positions, rotations.as_quat())


def assert_true(found, degrees, millimetres, milliseconds):
    error = np.linalg.solve(TRUE.matrix, found.matrix)
    assert np.degrees(Rotation.from_matrix(error[:3, :3]).magnitude()) < degrees
    assert np.linalg.norm(error[:3, 3]) * 1e3 < millimetres
    assert abs(found.delay - TRUE.delay) * 1e3 < milliseconds


@pytest.fixture(scope="module")
def there_and_back(flight_folder):
    """The flight, forward and backward by turns of unequal length: its frames, and their log."""
    order = [*range(44), *range(44, 10, -1), *range(10, 32), *range(32, 0, -1), *range(20)]
    frames = [item.rgb for item in open_input(flight_folder)]
    poses = read_poses(flight_folder / "poses.txt").select(np.array(order))
    rotations = Rotation.from_quat(poses.quaternions)
    log = sensor_log(np.arange(len(order)) / 30, poses.positions, rotations)
    return [frames[index] for index in order], log


@pytest.mark.slow
def test_an_airway_in_a_bag_gives_the_nodes_parameters(
    mde, there_and_back, flight_folder, tmp_path
):
    (frames, log), camera = there_and_back, Camera.from_yaml(flight_folder / "camera.yaml")
    entries = [(bags.INFO, bags.info(bags.START, camera))]
    for number, (rgb, pose) in enumerate(zip(frames, log, strict=True)):
        shown, logged = (bags.START + round(each * 1e9) for each in (number / 30, pose.seconds))
        entries.append((bags.IMAGES, bags.image(shown, rgb)))
        entries.append(("/tip", bags.pose(logged, *pose.position, pose.quaternion)))
    bags.write_bag(bag := tmp_path / "bag", entries)
    out = tmp_path / "hand_eye.yaml"
    assert mde("hand-eye", bag, "--poses", "/tip", "--out", out) is None
    assert_true(read_hand_eye(str(out)), 3, 4, 20)
    fields = yaml.safe_load(out.read_text())
    assert (type(fields["hand_eye"]), type(fields["video_delay_ms"])) == (str, float)
    assert fields["method"] == "odometry"
    assert "exists" in mde("hand-eye", bag, "--poses", "/tip", "--out", out)


@pytest.mark.slow
def test_too_little_input_is_refused_with_what_is_missing(mde, sequence_folder, tmp_path):
    words = ["hand-eye", sequence_folder, "--out", tmp_path / "hand_eye.yaml"]
    assert "--poses" in mde(*words)
    assert "cover only 0.2 s" in mde(*words, "--poses", "poses.txt")
    assert "no frame after 9 s has a pose" in mde(*words, "--poses", "poses.txt", "--start", 9)
    assert list(tmp_path.iterdir()) == []


def test_a_long_recording_is_not_searched_to_its_end(estimator, flight_folder, monkeypatch):
    monkeypatch.setattr(recording, "LONGEST", 0.21)
    source = open_input(flight_folder, ReaderOptions(poses="poses.txt"))
    with pytest.raises(MdeError, match=r"cover only 0\.2 s"):
        recording.read_recording(source, estimator)


def over_board(times):
    """Positions in squares from the sheet's centre, and rotations, of a camera that looks at it."""
    phases = times[:, None] * (2.3, 3.1, 1.7, 1.3, 2.7, 2.0) + np.arange(6)
    rotations = Rotation.from_rotvec(np.sin(phases[:, :3]) * (0.4, 0.4, 1.0))
    return np.sin(phases[:, 3:]) * (2.5, 2, 1.5) - rotations.apply((0, 0, 7.5)), rotations


@pytest.mark.slow
def test_a_board_that_is_only_partly_in_view_will_do(estimator, tmp_path):
    camera, sheet = make_camera("pinhole", 320, 240), boards.printed(11, 8, "DICT_4X4_50")
    times = np.arange(110) / 20

    def picture(position, rotation):
        to_camera = rotation.inv().as_matrix()
        eye = position * boards.SQUARE + (*np.divide(sheet.shape[::-1], 2), 0)
        plane = np.column_stack([to_camera[:, :2], -to_camera @ eye])
        fine = cv2.warpPerspective(sheet, camera.resized(640, 480).matrix @ plane, (640, 480))
        return cv2.cvtColor(
            cv2.resize(fine, (320, 240), interpolation=cv2.INTER_AREA), cv2.COLOR_GRAY2RGB
        )

    video = save_video(tmp_path / "board.mp4", map(picture, *over_board(times)), 20)
    camera.to_yaml(tmp_path / "camera.yaml")
    positions, rotations = over_board(logged := np.arange(340) / 60)
    write_poses(log := tmp_path / "log.txt", sensor_log(logged, positions * SQUARE, rotations))
    result = calibrate_hand_eye(video, log, tmp_path / "camera.yaml", estimator=estimator)
    assert_true(result.hand_eye, 0.5, 0.5, 3)
    assert result.square == pytest.approx(SQUARE, rel=0.02)


def test_a_checkerboard_may_be_numbered_from_any_corner_in_each_frame(monkeypatch, rng):
    camera, tracker, times = make_camera(), BoardTracker(), np.arange(40) / 30
    found, true = [], []
    for seconds, position, rotation in zip(times, *over_board(times), strict=True):
        corners = np.argwhere(np.ones((5, 4))) + rng.integers(-3, 0, 2)
        pixels = camera.project(rotation.inv().apply(np.pad(corners, ((0, 0), (0, 1))) - position))
        squares = corners @ SYMMETRIES[rng.integers(8)][:2, :2] + rng.integers(9, size=2)
        view = BoardView(squares.astype(float), pixels)
        monkeypatch.setattr(BoardFinder, "detect", lambda *_, view=view: view)
        found.append(tracker.register(np.zeros((240, 320, 3), np.uint8), camera, seconds)[0])
        true.append(pose_matrix(position, rotation.as_quat()))
    assert len({each.parent_frame for each in found}) == 1
    motions = np.linalg.inv(found[0].pose) @ [each.pose for each in found]
    assert motions == pytest.approx(np.linalg.inv(true[0]) @ true, abs=1e-3)
