import numpy as np
import pytest
import trimesh
from factories import make_camera
from scipy.spatial.transform import Rotation

from mde_core import Camera
from mde_core.cli.main import main
from mde_core.geometry.trajectory import Trajectory
from mde_core.io.sources.sequence import read_depth
from mde_core.io.trajectories.matching import Timeline
from mde_core.io.trajectories.poses import read_poses
from mde_core.sim import renderer, writer
from mde_core.sim.overlay import poses_for_frames
from mde_core.utils.files.images import read_rgb, write_image


@pytest.fixture
def tube(tmp_path):
    """The arguments that render a 16 mm tube along z, from the poses in poses.txt."""
    trimesh.creation.cylinder(8, 100, 256).export(tmp_path / "tube.stl")
    make_camera().to_yaml(tmp_path / "camera.yaml")
    files = ["--camera", tmp_path / "camera.yaml", "--poses", tmp_path / "poses.txt"]
    return ["render", tmp_path / "tube.stl", "--out", tmp_path / "out", *files]


def write_heights(tmp_path, *heights):
    rows = [f"{index} 0 0 {height} 0 0 0 1" for index, height in enumerate(heights)]
    (tmp_path / "poses.txt").write_text("\n".join(rows))


@pytest.mark.slow
def test_depth_poses_camera_and_surface_agree(sequence_folder, mde, tmp_path):
    files = ["--camera", sequence_folder / "camera.yaml", "--poses", sequence_folder / "poses.txt"]
    assert mde("render", sequence_folder / "surface.ply", "--out", tmp_path, *files) is None
    first, again = (read_depth(each / "depth/000003.png") for each in (sequence_folder, tmp_path))
    assert np.nanquantile(np.abs(again - first), 0.999) < 0.011e-3

    rays = Camera.from_yaml(sequence_folder / "camera.yaml").rays()
    poses, seen = read_poses(sequence_folder / "poses.txt"), np.isfinite(first)
    points = rays[seen] * (first[seen] / rays[seen][:, 2])[:, None]
    world = Rotation.from_quat(poses.quaternions[3]).apply(points[::20]) + poses.positions[3]
    assert trimesh.load_mesh(sequence_folder / "surface.ply").kdtree.query(world * 1e3)[0].max() < 1


def test_real_frames_get_their_depth_and_an_overlay(tube, mde, tmp_path):
    write_heights(tmp_path, 0.01, 0.03)
    (tmp_path / "real").mkdir()
    for name in ("shot_9", "shot_10"):
        write_image(tmp_path / f"real/{name}.png", np.full((480, 640, 3), 100, np.uint8))
    assert mde(*tube, "--overlay", tmp_path / "real") is None
    for name, to_end in (("shot_9", 0.04), ("shot_10", 0.02)):
        assert read_depth(tmp_path / f"out/depth/{name}.png")[232, 326] == pytest.approx(to_end)
        drawn = np.ptp(read_rgb(tmp_path / f"out/overlay/{name}.jpg"), axis=-1) > 40
        assert 0.002 < drawn.mean() < 0.2


def test_poses_in_millimetres_give_the_same_depth(tube, mde, tmp_path):
    write_heights(tmp_path, 10, 20)
    assert "outside the airway" in mde(*tube, "--pose-unit", "m")
    assert mde(*tube) is None
    assert read_depth(tmp_path / "out/depth/000001.png")[116, 163] == pytest.approx(0.03)


def test_a_pose_outside_the_airway_gets_no_depth(tube, mde, tmp_path):
    write_heights(tmp_path, -0.06, 0, 0.01)
    assert mde(*tube) is None
    assert np.isnan(read_depth(tmp_path / "out/depth/000000.png")).all()
    assert np.isfinite(read_depth(tmp_path / "out/depth/000001.png")).all()


def test_an_earlier_render_is_kept(sequence_folder, mde):
    assert "already holds files" in mde("render", "--out", sequence_folder)


def at_video_times(poses, *times):
    return poses_for_frames(poses, Timeline(len(times), np.array(times)), range(len(times)))


@pytest.mark.parametrize("times", [(0.0, 0.05, 0.1), (0.0, 0.1)])
def test_poses_are_interpolated_to_a_videos_times_even_if_the_counts_agree(times):
    turns = Rotation.from_euler("z", [[0], [90]], degrees=True).as_quat()
    poses = Trajectory(np.array([0.0, 0.2]), np.array([[0, 0, 0], [0, 0, 0.02]]), turns)
    at_frames, guessed = at_video_times(poses, *times)
    assert not guessed.any()
    np.testing.assert_allclose(at_frames.positions[:, 2], np.divide(times, 10))
    assert Rotation.from_quat(at_frames.quaternions[-1]).magnitude() == pytest.approx(np.pi / 4)


def test_frames_that_the_tracker_missed_have_no_known_pose():
    poses = Trajectory(np.array([0, 0.1, 2.1, 2.2]), np.zeros((4, 3)), np.eye(4)[[3] * 4])
    guessed = at_video_times(poses, 0.05, 0.1, 0.15, 2.09, 2.1, 2.15, 2.25)[1]
    assert guessed.tolist() == [False, False, True, True, False, False, True]


def test_a_dropout_keeps_its_view_and_gets_no_depth(tube, mde, tmp_path):
    write_heights(tmp_path, 0.01, "#N/A", 0.02)
    assert mde(*tube) is None
    assert np.isnan(read_depth(tmp_path / "out/depth/000001.png")).all()
    assert read_depth(tmp_path / "out/depth/000002.png")[116, 163] == pytest.approx(0.03)


@pytest.mark.slow
def test_threads_do_not_change_the_views(mde, tmp_path, monkeypatch):
    monkeypatch.setattr(renderer, "cores", lambda: 3)
    for count, views in ((3, renderer.Renderer.views_in_parallel), (1, renderer.Renderer.views)):
        monkeypatch.setattr(renderer.Renderer, "views_in_parallel", views)
        assert mde("render", "--out", tmp_path / str(count), "--scatter", "--frames", 5) is None
    one, three = ([f.read_bytes() for f in sorted(tmp_path.glob(f"{n}/images/*"))] for n in "13")
    assert one == three
    assert len(set(one)) == 5


def test_an_interrupted_render_leaves_no_sequence(tube, mde, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    write_heights(tmp_path, 0.01, 0.03)
    monkeypatch.setattr(writer, "_tumour_rim", interrupt)
    assert main(list(map(str, tube))) == 130
    assert list((tmp_path / "out").iterdir()) == []
