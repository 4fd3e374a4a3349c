import csv

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

from mde_core import Camera
from mde_core.anatomy.meshes import read_surface
from mde_core.anatomy.raycast import Raycaster
from mde_core.geometry.camera import FieldOfView
from mde_core.io.sources.factory import open_input
from mde_core.io.sources.sequence import read_depth
from mde_core.io.trajectories.poses import read_poses
from mde_core.sim.airway import Airway
from mde_core.sim.appearance import Appearance
from mde_core.sim.renderer import Renderer
from mde_core.sim.scope import Scope
from mde_core.utils.arrays import length


@pytest.mark.slow
def test_an_examination_agrees_with_its_ct_but_not_exactly(mde, tmp_path):
    frames = 400
    words = ["--size", 32, "--frames", frames, "--seed", 1, "--out", tmp_path]
    assert mde("render", "--examination", *words) is None
    poses, room = (read_poses(tmp_path / name) for name in ("poses.txt", "room_poses.txt"))
    rows = list(csv.DictReader((tmp_path / "airways.csv").read_text().splitlines()))
    video = np.array([frame.rgb for frame in open_input(tmp_path / "video.mp4")], float)
    assert len(poses) == len(room) == len(rows) == len(video) == frames

    visited = list(dict.fromkeys(row["airway"] for row in rows if row["airway"] != "-"))
    assert visited[:3] == ["trachea", "right_main", "right_upper"]
    speeds = length(np.diff(poses.positions, axis=0)) * 30
    assert speeds.min() < 0.002 < 0.035 < speeds.max() < 0.075
    assert 0.001 < np.median(length(poses.positions - room.positions)) < 0.005

    smeared = np.array([row["smeared"] == "1" for row in rows])
    detail = np.abs(np.diff(video[:, 8:24, 8:24], 2, axis=1)).mean(axis=(1, 2, 3))
    assert detail[smeared].mean() < 0.6 * detail[~smeared].mean()
    labelled = [frame for frame in range(0, frames, 15) if not smeared[frame]]
    assert sorted(int(path.stem) for path in tmp_path.glob("depth/*")) == labelled

    caster = Raycaster(read_surface(tmp_path / "ct.nii.gz"))
    rays, ratios = Camera.from_yaml(tmp_path / "camera.yaml").rays(), []
    for frame in labelled:
        depth = read_depth(tmp_path / f"depth/{frame:06d}.png")
        seen = np.isfinite(depth)
        turned = Rotation.from_quat(poses.quaternions[frame]).apply(rays[seen]).astype(np.float32)
        in_ct = caster.cast(poses.positions[frame], turned).distance * rays[seen][:, 2]
        ratios.append(np.median(depth[seen] / in_ct))
    assert 0.85 < min(ratios) < np.median(ratios) < 0.99
    assert max(ratios) < 1.05


def test_a_phantom_with_no_lobes_is_examined_without_names(mde, tmp_path):
    trimesh.creation.cylinder(5, 50).subdivide_to_size(4).export(tmp_path / "tube.stl")
    words = [tmp_path / "tube.stl", "--size", 32, "--frames", 2, "--out", tmp_path / "out"]
    assert mde("render", "--examination", *words) is None
    assert (tmp_path / "out/airways.csv").read_text() == "frame,airway,smeared\n0,-,0\n1,-,0\n"


@pytest.mark.parametrize(("words", "reason"), [(["--bag"], "drop"), (["--size", 33], "even")])
def test_what_an_examination_cannot_be_is_refused(mde, tmp_path, words, reason):
    assert reason in mde("render", "--examination", "--out", tmp_path, *words)


def test_a_stretched_view_is_the_view_of_a_stretched_airway(rng):
    box, stretch = trimesh.creation.box((0.02, 0.03, 0.05)), np.array([1.1, 0.8, 1.03])
    scope, position = Scope.equidistant(32, 32, FieldOfView(110), "none"), np.full(3, 0.003)
    look = Rotation.random(random_state=0).as_matrix().astype(np.float32), Appearance(), rng
    view = Renderer(Airway(box)).view(scope, position, *look, stretch)
    stretched = Renderer(Airway(trimesh.Trimesh(box.vertices * stretch, box.faces)))
    expected = stretched.view(scope, position * stretch, *look)
    np.testing.assert_allclose(view.depth, expected.depth, atol=1e-6)
