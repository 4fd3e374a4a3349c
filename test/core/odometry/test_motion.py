import csv
import json
from dataclasses import replace

import bags
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from mde_core import Tracking
from mde_core.evaluation.metrics import score_frame
from mde_core.geometry.pose import pose_matrix
from mde_core.geometry.trajectory import Trajectory
from mde_core.io.sources.factory import open_input
from mde_core.io.sources.source import ReaderOptions
from mde_core.io.trajectories.poses import write_poses
from mde_core.odometry.odometry import Odometry
from mde_core.odometry.pyramid import PyramidBuilder
from mde_core.odometry.scaler import MotionScaler

STILL = (0, 0, 0, 1)


def scaled(frames, poses, times=None, steady=False):
    scaler, times = MotionScaler(steady), np.arange(len(frames)) / 30 if times is None else times
    return [
        scaler(frame, Tracking(*rest)) for frame, *rest in zip(frames, times, poses, strict=True)
    ]


def resized(poses, size):
    poses = poses.copy()
    poses[:, :3, 3] *= size
    return poses


def noisy(poses, rng):
    poses = poses.copy()
    poses[:, :3, :3] = (
        poses[:, :3, :3]
        @ Rotation.from_rotvec(rng.normal(0, np.radians(0.3), (len(poses), 3))).as_matrix()
    )
    poses[:, :3, 3] += rng.normal(0, 2e-4, (len(poses), 3))
    return poses


def scale_errors(frames, truths, size=1.0):
    return np.abs(
        [np.log(np.nanmedian(f.depth / t) / size) for f, t in zip(frames, truths, strict=True)]
    )


@pytest.mark.slow
@pytest.mark.parametrize("size", [1, 2])
def test_noisy_poses_in_any_world_give_the_patients_size(flight, rng, size):
    frames, truths, poses = flight
    world = pose_matrix((1, -2, 0.5), (0.5, -0.1, 0.7, 0.5))
    found = scaled(frames, world @ noisy(resized(poses, size), rng))
    assert (found[0].scale.source, found[0].scale.factor) == ("model", 1)
    assert {frame.scale.source for frame in found[20:]} == {"pose"}
    assert scale_errors(found, truths, size)[20:].mean() < 0.06
    assert found[-1].max_depth == pytest.approx(0.1 * found[-1].scale.factor)


def test_noise_of_a_tenth_of_the_way_to_the_wall_still_gains(flight, rng):
    frames, truths, poses = flight
    found = scaled(frames, noisy(resized(poses, 0.6), rng))
    assert scale_errors(found, truths, 0.6).mean() < 0.3 * scale_errors(frames, truths, 0.6).mean()


def test_frames_a_second_and_9_mm_apart_are_enough(flight):
    frames, truths, poses = (each[::7] for each in flight)
    found = scaled(frames, resized(poses, 2), np.arange(len(frames)))
    errors = scale_errors(found, truths, 2)[1:]
    assert np.median(errors) < 0.08
    assert (errors < scale_errors(frames, truths, 2)[1:]).all()


def test_sparse_frames_get_only_the_corrections_that_are_sure(flight):
    frames, _, poses = (each[::7] for each in flight)
    dense, sparse = (
        np.log([each.scale.factor for each in scaled(frames, resized(poses, 1.2), times)])
        for times in (np.arange(len(frames)) / 5, np.arange(len(frames)) / 2)
    )
    assert 0 < np.abs(sparse).mean() < 0.8 * np.abs(dense).mean()


def odometry_of(frames, guesses=None):
    odometry, build = Odometry(), PyramidBuilder(frames[0].view)
    return [
        odometry.register(build(frame), index / 30, None if guesses is None else guesses[index])
        for index, frame in enumerate(frames)
    ]


def test_the_odometry_needs_no_poses(flight):
    frames, _, poses = flight
    found = np.array([each.pose for each in odometry_of(frames[:30])])
    true = np.linalg.inv(poses[0]) @ poses[:30]
    path, true_path = found[:, :3, 3], true[:, :3, 3]
    scale = (path * true_path).sum() / np.square(path).sum()
    assert np.linalg.norm(scale * path - true_path, axis=1).max() < 0.1 * np.ptp(true_path[:, 2])
    assert Rotation.from_matrix(found[-1, :3, :3].T @ true[-1, :3, :3]).magnitude() < np.radians(6)


def test_initial_guesses_put_the_odometry_in_their_world(flight):
    frames, _, poses = flight
    last = odometry_of(frames[:10], poses)[-1].pose
    way = np.linalg.norm(poses[9, :3, 3] - poses[0, :3, 3])
    assert np.linalg.norm(last[:3, 3] - poses[9, :3, 3]) < 0.5 * way


def test_a_lost_odometry_says_so_and_starts_a_new_world(flight):
    frames = flight[0]
    blank = replace(frames[5], view_rgb=np.full_like(frames[5].view_rgb, 128))
    found = odometry_of([*frames[:5], *[blank] * 3, *frames[30:34]])
    # A new world begins only once two frames have been aligned.
    assert [each.pose is None for each in found] == [False] * 5 + [True] * 4 + [False] * 3
    assert (found[4].parent_frame, found[-1].parent_frame) == ("odom_1", "odom_2")


def test_another_parent_frame_starts_the_scale_afresh(flight):
    frames, _, poses = flight
    scaler = MotionScaler(steady=False)
    found = [
        scaler(frames[n], Tracking(n / 30, poses[n], "base" if n < 15 else "map")).scale
        for n in range(25)
    ]
    assert found[14].source == "pose"
    assert found[15:] == [
        each.scale for each in scaled(frames[15:25], poses[15:25], np.arange(15, 25) / 30)
    ]


def test_only_past_frames_count(flight):
    frames, _, poses = flight
    assert scaled(frames[:20], poses[:20])[-1].scale == scaled(frames[:25], poses[:25])[19].scale


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "note"),
    [
        (lambda poses: resized(poses, 1000), "is it in metres"),
        (lambda poses: resized(poses, 10), "times as far"),
        (lambda poses: resized(poses, 0.1), "under a quarter"),
        (lambda poses: poses[::-1], "hand-eye"),
        (lambda poses: poses @ pose_matrix((0, 0, 0), (0.5, -0.5, 0.5, -0.5)), "hand-eye"),
        (lambda poses: poses[[0] * len(poses)], "stands still"),
        (lambda poses: [None] * len(poses), "no pose"),
    ],
)
def test_wrong_poses_leave_the_models_depth_as_it_is(flight, fault, note):
    frames, _, poses = flight
    found = scaled(frames, fault(poses))
    assert {(frame.scale.source, frame.scale.factor) for frame in found} == {("model", 1)}
    assert note in found[-1].scale.problem in found[-1].scale.note
    np.testing.assert_array_equal(found[-1].depth, frames[-1].depth)


def test_a_dropout_fades_to_the_models_scale(flight):
    frames, _, poses = flight
    times = np.r_[np.arange(30) / 30, 1 + np.arange(15) / 5]
    found = [each.scale for each in scaled(frames, [*resized(poses, 2)[:30], *[None] * 15], times)]
    assert found[34].factor > 1.5
    assert 1 < found[36].factor < 0.9 * found[34].factor
    assert (found[32].note[:6], found[-1].source, found[-1].factor) == ("fading", "model", 1)


def test_wrong_poses_leave_the_steady_scale_as_it_is(flight):
    frames, _, poses = (each[:20] for each in flight)
    scaler = MotionScaler()
    steady = [scaler(frame, seconds=n / 30).scale.factor for n, frame in enumerate(frames)]
    found = scaled(frames, np.linalg.inv(poses), steady=True)
    assert [frame.scale.factor for frame in found] == pytest.approx(steady, rel=1e-6)


def test_a_trace_of_noise_in_the_poses_hardly_changes_a_factor(flight, rng):
    frames, _, poses = (each[:25] for each in flight)
    poses = noisy(poses, rng)
    shaken = poses.copy()
    shaken[:, :3, 3] += rng.normal(0, 1e-5, (len(poses), 3))
    first, second = ([f.scale.factor for f in scaled(frames, each)] for each in (poses, shaken))
    np.testing.assert_allclose(first[5:], second[5:], 0.01)


def test_breathing_along_a_slow_way_does_not_become_scale(flight, rng):
    """The breath moves the tracker half as fast as the scope goes."""
    frames, truths, poses = flight
    times, poses = np.arange(len(poses)) / 5, noisy(poses, rng)
    poses[:, :3, 3] += 0.002 * np.sin(times * np.pi / 2)[:, None] * poses[20, :3, 2]
    assert scale_errors(scaled(frames, poses, times), truths)[20:].mean() < 0.06


def test_the_patients_size_outlasts_a_refused_spell(flight):
    frames, truths, poses = flight
    frames = [f.refused("smeared") if 20 <= n < 35 else f for n, f in enumerate(frames)]
    times = np.arange(len(frames)) / 30 + 3 * (np.arange(len(frames)) > 30)
    found = scaled(frames, resized(poses, 2), times)[35:]
    assert {frame.scale.source for frame in found} == {"pose"}
    assert scale_errors(found, truths[35:], 2).mean() < 0.15


def test_a_jump_of_the_pose_does_not_become_scale(flight):
    frames, truths, poses = flight
    poses = poses.copy()
    poses[30:, :3, 3] += 0.005 * poses[30, :3, 2]
    assert (
        scale_errors(scaled(frames, poses), truths)[30:].max()
        < 0.05 + scale_errors(frames, truths)[30:].max()
    )


@pytest.mark.slow
def test_a_camera_at_rest_keeps_its_scale_while_the_patient_breathes(flight, rng):
    frames, _, poses = flight
    order = [*range(30), *[29] * 120]
    poses = noisy(resized(poses, 2)[order], rng)
    poses[30:, :3, 3] += 0.001 * np.sin(np.arange(120) / 30 * np.pi / 2)[:, None] * poses[29, :3, 2]
    found = scaled([frames[index] for index in order], poses)
    assert not any(frame.refusal for frame in found)
    np.testing.assert_allclose(
        [each.scale.factor for each in found[30:]], found[29].scale.factor, 0.06
    )


def test_a_frozen_picture_gets_no_depth_until_it_moves(flight):
    frames, _, poses = flight
    found = scaled([*frames[:20], *[frames[19]] * 15, *frames[35:]], poses)
    refused = [index for index, frame in enumerate(found) if frame.refusal]
    assert refused == list(range(refused[0], 35))
    assert refused[0] <= 23
    assert np.isnan(found[30].depth).all()


@pytest.mark.parametrize("length", [1, 20])
def test_a_glitch_of_the_tracker_at_rest_is_no_freeze(flight, rng, length):
    frames, _, poses = flight
    poses = noisy(poses[[0] * 30], rng)
    poses[10 : 10 + length, 0, 3] += 0.003
    assert not any(frame.refusal for frame in scaled(frames[:1] * 30, poses))


@pytest.mark.parametrize(("size", "seconds"), [(10, 1 / 30), (20, 1)])
def test_a_freeze_is_seen_at_any_speed(flight, size, seconds):
    frames, _, poses = flight
    found = scaled(frames[:1] * 6, resized(poses[:6], size), np.arange(6) * seconds)
    assert all(frame.refusal for frame in found[2:])


def test_poses_that_come_late_and_seldom_still_set_the_scale(flight):
    frames, truths, poses = flight
    held = resized(poses, 2)[np.maximum(np.arange(len(poses)) - 2, 0) // 3 * 3]
    assert scale_errors(scaled(frames, held), truths, 2)[20:].mean() < 0.1


@pytest.mark.slow
@pytest.mark.parametrize("late", [1, 2, 3])
def test_swapped_frames_keep_the_scale(flight, late):
    frames, _, poses = flight
    poses = resized(poses, 2)
    order = [*range(25), 25 + late, *range(25, 25 + late), *range(26 + late, 35)]
    found = scaled([frames[index] for index in order], poses[order], np.array(order) / 30)
    clean = scaled(frames[:35], poses[:35])
    assert {frame.scale.source for frame in found[20:]} == {"pose"}
    for index, frame in list(zip(order, found, strict=True))[20:]:
        assert frame.scale.factor == pytest.approx(clean[index].scale.factor, rel=0.06)


@pytest.mark.parametrize("stamp", [-5.0, 1e9])
def test_one_wild_stamp_keeps_the_scale(flight, stamp):
    frames, _, poses = flight
    times, poses = np.arange(30) / 30, list(resized(poses, 2)[:30])
    times[25], poses[25] = stamp, None
    sources = [frame.scale.source for frame in scaled(frames[:30], poses, times)]
    assert sources[24:] == ["pose", "model", *["pose"] * 4]


@pytest.mark.parametrize("stamps", [(1e9,), (0.4, 0.4, 0.4)], ids=["far future", "repeated"])
def test_odd_stamps_with_good_poses_keep_the_scale(flight, stamps):
    frames, truths, poses = (each[:22] for each in flight)
    times = np.arange(22) / 30
    times[12 : 12 + len(stamps)] = stamps
    found = scaled(frames, resized(poses, 2), times, steady=True)
    assert scale_errors(found, truths, 2)[16:].max() < 0.1


@pytest.mark.parametrize("as_file", [False, True])
def test_a_bags_swapped_frames_and_far_future_stamp_cost_no_other_pose(tmp_path, as_file):
    numbers = [0, 1, 2, 3, 5, 4, 6, 10**7, 8, 9, *range(10, 20), *range(20)]
    entries = []
    for index, number in enumerate(numbers):
        stamp, own, logged = (bags.START + n * 10**9 // 30 for n in (number, index % 20, index))
        entries += [
            ("/image", bags.image(stamp, np.zeros((16, 16, 3), np.uint8)), logged),
            ("/tip", bags.pose(own, index % 20 / 1e3), logged + 1),
        ]
    rows = [f"{bags.START + n * 10**9 // 30} {n / 1e3} 0 0 0 0 0 1" for n in range(20)]
    (tmp_path / "log.txt").write_text("\n".join(rows))
    reading = ReaderOptions(fov_deg=100, poses=str(tmp_path / "log.txt") if as_file else "/tip")
    frames = list(open_input(bags.write_bag(tmp_path / "bag", entries), reading))
    assert [frame.number for frame in frames if frame.restarts] == [20]
    assert frames.pop(7).tracking.pose is None
    found = [frame.tracking.pose[0, 3] * 1e3 for frame in frames]
    assert found == pytest.approx(np.delete(numbers, 7), abs=1e-3)


def test_one_array_may_be_filled_with_each_pose_in_turn(flight):
    frames, _, poses = flight
    scaler, reused = MotionScaler(), np.eye(4)
    for index, frame in enumerate(frames[:20]):
        reused[:] = poses[index]
        last = scaler(frame, Tracking(index / 30, reused))
    assert last.scale == scaled(frames[:20], poses[:20])[-1].scale
    assert last.scale.source == "pose"


def factors_in(folder):
    with (folder / "predicted_scales.csv").open() as file:
        return np.array([float(row["scale"]) for row in csv.DictReader(file)])


@pytest.mark.slow
def test_a_file_a_topic_and_python_give_the_same_scale(flight, flight_folder, mde, tmp_path):
    frames, _, matrices = flight
    expected = [frame.scale.factor for frame in scaled(frames, matrices, steady=True)]
    assert mde("predict", flight_folder, "--no-steady", "--out", tmp_path / "plain") is None
    np.testing.assert_array_equal(np.load(tmp_path / "plain/depth/000040.npy"), frames[40].depth)
    assert mde("predict", flight_folder, "--poses", "poses.txt", "--out", tmp_path / "a") is None
    np.testing.assert_allclose(factors_in(tmp_path / "a"), expected, atol=2e-3)
    np.testing.assert_allclose(
        np.load(tmp_path / "a/depth/000040.npy")[96, 40],
        frames[40].depth[96, 40] * expected[40],
        2e-3,
    )

    # The tracker sits 7 mm behind the lens and is turned, and the video is 80 ms late. It loops.
    tools = matrices @ np.linalg.inv(pose_matrix((0, 0, 0.007), (0.6, 0, 0, 0.8)))
    entries = []
    for index in range(2 * len(frames)):
        stamp, logged = (bags.START + n * 10**9 // 30 for n in (index % len(frames), index))
        frame, tool = frames[index % len(frames)], tools[index % len(frames)]
        pose = bags.pose(
            stamp - 80 * bags.MS, *tool[:3, 3], Rotation.from_matrix(tool[:3, :3]).as_quat()
        )
        entries += [
            ("/image", bags.image(stamp, frame.rgb), logged),
            ("/tip", pose, logged - 70 * bags.MS),
        ]
    words = ["--camera", flight_folder / "camera.yaml", "--poses", "/tip", "--video-delay", 80]
    words += ["--hand-eye", "0 0 0.007 0.6 0 0 0.8", "--out", tmp_path / "b"]
    assert mde("predict", bags.write_bag(tmp_path / "bag", entries), *words) is None
    np.testing.assert_allclose(factors_in(tmp_path / "b"), expected * 2, atol=0.01)


@pytest.mark.slow
def test_poses_that_cannot_be_matched_to_the_frames_are_refused(flight_folder, mde, tmp_path):
    write_poses(
        tmp_path / "p.txt", Trajectory(np.arange(3.0), np.zeros((3, 3)), np.tile(STILL, (3, 1)))
    )
    bag = bags.write_bag(tmp_path / "bag", bags.session())
    words = ["--out", tmp_path / "out", "--poses"]
    assert "one pose for each" in mde("predict", flight_folder, *words, tmp_path / "p.txt")
    assert "frames start at 1700000000" in mde("predict", bag, *words, tmp_path / "p.txt")
    assert "no such pose file" in mde("predict", flight_folder, *words, "missing.txt")
    assert "2 inputs" in mde("evaluate", flight_folder, bag, *words, tmp_path / "p.txt")


@pytest.mark.slow
def test_poses_improve_scores_and_any_scale_registers(flight, flight_folder, mde, tmp_path):
    def evaluate(*words):
        words = [*words, "--surface", "surface.ply", "--out", tmp_path, "--overwrite"]
        assert mde("evaluate", flight_folder, *words) is None
        return json.loads((tmp_path / "metrics.json").read_text())

    plain, posed = evaluate("--no-steady"), evaluate("--poses", flight_folder / "poses.txt")
    own = np.mean(
        [score_frame(frame.depth, truth).absrel for frame, truth in zip(*flight[:2], strict=True)]
    )
    assert (plain["absrel"], plain["pose_scaled_share"]) == (pytest.approx(own, rel=1e-4), 0)
    assert posed["pose_scaled_share"] > 0.8
    assert posed["absrel"] < plain["absrel"]
    assert plain["truth_position_error_mm"] == posed["truth_position_error_mm"] < 0.1
    assert posed["truth_angle_error_deg"] < 0.5
    # The registration starts 4 mm off, and solves for the scale too.
    assert all(0.1 < each["position_error_mm"] < 1.5 for each in (plain, posed))
    assert "<h2>Localization" in (tmp_path / "report.html").read_text()


@pytest.mark.slow
def test_a_surface_needs_poses_in_its_own_frame(flight_folder, mde, tmp_path):
    words = ["--surface", flight_folder / "surface.ply", "--out", tmp_path / "out"]
    assert "needs the true poses" in mde(
        "evaluate", bags.write_bag(tmp_path / "a", bags.session()), *words
    )
    entries = [*bags.session(), ("/tip", bags.pose(bags.START, 2.0))]
    assert "LPS" in mde("evaluate", bags.write_bag(tmp_path / "b", entries), *words)
