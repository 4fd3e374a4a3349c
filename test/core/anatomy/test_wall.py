import numpy as np
import pytest
import SimpleITK
import trimesh

from mde_core import MdeError
from mde_core.anatomy.centreline import find_tree
from mde_core.anatomy.meshes import read_surface
from mde_core.anatomy.raycast import Raycaster
from mde_core.utils.arrays import length

BALL_MM = np.array([-20.0, 35.0, 110.0])


def write_ball(path, direction=(1, 0, 0, 0, 1, 0, 0, 0, 1), change=lambda voxels: voxels):
    """A mask of a ball of radius 10 mm at BALL_MM, on uneven voxels."""
    spacing, axes = np.array([0.6, 0.7, 1.2]), np.reshape(direction, (3, 3))
    origin = BALL_MM - axes @ (spacing * (25, 20, 13))
    world = (np.moveaxis(np.mgrid[:30, :44, :48], 0, -1)[..., ::-1] * spacing) @ axes.T + origin
    image = SimpleITK.GetImageFromArray(change((length(world - BALL_MM) < 10).astype(np.int16)))
    image.SetSpacing(spacing)
    image.SetOrigin(origin)
    image.SetDirection([float(value) for value in direction])
    SimpleITK.WriteImage(image, str(path))
    return path


def assert_is_the_ball(surface):
    np.testing.assert_allclose(length(surface.vertices * 1000 - BALL_MM), 10, atol=0.45)


@pytest.mark.parametrize("name", ["a.nii.gz", "a.nii", "a.seg.nrrd"])
@pytest.mark.parametrize("direction", [(1, 0, 0, 0, 1, 0, 0, 0, 1), (0, -1, 0, 0, 0, 1, 1, 0, 0)])
def test_masks_land_in_lps_metres(tmp_path, name, direction):
    assert_is_the_ball(read_surface(write_ball(tmp_path / name, direction)))


@pytest.mark.parametrize("name", ["a.nii.gz", "a.nrrd"])
def test_upper_case_suffixes(tmp_path, name):
    assert_is_the_ball(read_surface(write_ball(tmp_path / name).rename(tmp_path / name.upper())))


def test_several_labels_need_a_choice(tmp_path):
    def add_lung(voxels):
        voxels[:2] = 4
        return voxels

    path = write_ball(tmp_path / "a.nrrd", change=add_lung)
    with pytest.raises(MdeError, match=r"\(1, 4\).*--label"):
        read_surface(path)
    assert_is_the_ball(read_surface(path, label=1))


def test_a_ct_scan_is_not_a_mask(tmp_path, rng):
    path = write_ball(
        tmp_path / "a.nii", change=lambda v: rng.integers(-999, 999, v.shape, np.int16)
    )
    with pytest.raises(MdeError, match="segment the airway"):
        read_surface(path)


@pytest.mark.parametrize("name", ["a.stl", "a.PLY", "a.obj"])
def test_meshes_hold_millimetres(tmp_path, name):
    trimesh.creation.icosphere(3, 10).apply_translation(BALL_MM).export(tmp_path / name)
    assert_is_the_ball(read_surface(tmp_path / name))


def test_a_slicer_mesh_in_ras_is_turned_to_lps(tmp_path):
    ball = trimesh.creation.icosphere(3, 10).apply_translation(BALL_MM * (-1, -1, 1))
    (tmp_path / "a.obj").write_text("# SPACE=RAS\n" + ball.export(file_type="obj"))
    assert_is_the_ball(read_surface(tmp_path / "a.obj"))


def test_a_mesh_in_metres_is_refused(tmp_path):
    trimesh.creation.icosphere(2, 0.1).export(tmp_path / "a.stl")
    with pytest.raises(MdeError, match="millimetres"):
        read_surface(tmp_path / "a.stl")


@pytest.mark.parametrize(
    "name", ["a.stl", "a.ply", "a.obj", "a.nii.gz", "a.nrrd", "a.vtk", "a.vtp"]
)
def test_junk_is_refused_by_name(tmp_path, name, rng):
    (tmp_path / name).write_bytes(rng.bytes(500))
    with pytest.raises(MdeError, match=name):
        read_surface(tmp_path / name)


def test_the_route_follows_the_axis_of_an_open_tube():
    tube = trimesh.creation.cylinder(0.007, 0.1, 48)
    tube.update_faces(np.abs(tube.face_normals[:, 2]) < 0.5)
    turn = trimesh.transformations.rotation_matrix(0.6, (1, 2, 0))
    route = find_tree(tube.apply_transform(turn)).points @ turn[:3, :3]
    assert np.ptp(route[:, 2]) > 0.07
    assert length(route[:, :2]).max() < 0.001


def test_rays_give_their_distance_face_and_vertex_value():
    corners = np.array([[-1, -1, 0.02], [1, -1, 0.02], [0, 1, 0.02]])
    caster = Raycaster(trimesh.Trimesh(corners, [[0, 1, 2]], process=False), corners[:, 0])
    hits = caster.cast(np.zeros(3), np.float32([[0.6, 0, 0.8], [0, 0, -1]]))
    assert hits.distance == pytest.approx([0.025, np.inf])
    assert hits.face.tolist() == [0, -1]
    assert [*hits.normal[0], hits.vertex_value[0]] == pytest.approx([0, 0, -1, 0.015], abs=1e-6)
