import stat
from dataclasses import replace

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

from mde_core import MdeError
from mde_core.anatomy import ct
from mde_core.anatomy.centreline import find_tree
from mde_core.anatomy.ct import CtAirway, load_ct
from mde_core.anatomy.meshes import isosurface, read_surface
from mde_core.anatomy.names import name_airways
from mde_core.anatomy.raycast import Raycaster
from mde_core.anatomy.tree import AirwayTree
from mde_core.anatomy.voxels import write_mask
from mde_core.utils.arrays import length, normalized
from mde_core.utils.files.cache import cache_folder
from mde_core.view.localization import AIRWAYS

# Branch: its parent, its end in LPS mm, and its radius. What follows a slash is not in its name.
LUNGS = {
    "trachea/top": (None, (0, 0, 25), 7),
    "trachea": ("trachea/top", (0, 0, 0), 7),
    "right_main": ("trachea", (-13, 0, -19), 5.5),
    "right_upper": ("right_main", (-42, 0, -12), 3.5),
    "intermedius": ("right_main", (-22, 2, -46), 4.5),
    "right_middle": ("intermedius", (-32, -22, -56), 2.5),
    "right_lower": ("intermedius", (-24, 3, -52), 3.5),
    "right_lower/superior": ("right_lower", (-30, 23, -56), 1.6),
    "right_lower/basal": ("right_lower", (-34, 8, -85), 3),
    "left_main": ("trachea", (34, 0, -36), 5),
    "left_upper": ("left_main", (58, -12, -28), 3.5),
    "left_lower": ("left_main", (41, 3, -48), 3.5),
    "left_lower/superior": ("left_lower", (50, 22, -52), 2),
    "left_lower/basal": ("left_lower", (54, 6, -82), 3),
}
TOP = (0, 0, 55)


def segments(branches):
    for name, (parent, end, radius) in branches.items():
        yield name, np.array(branches[parent][1] if parent else TOP, float), np.array(end), radius


def tree_of(branches):
    """A tree along the branches, and each point's right name."""
    points, radii, parents, names, ends = [np.array(TOP)], [7], [-1], ["trachea"], {None: 0}
    for name, start, end, radius in segments(branches):
        parent = ends[branches[name][0]]
        for point in np.linspace(start, end, round(float(length(end - start))) + 1)[1:]:
            points.append(point), radii.append(radius), parents.append(parent)
            names.append(name.partition("/")[0])
            parent = ends[name] = len(points) - 1
    blank = np.full(len(names), "")
    return AirwayTree(
        np.array(points) / 1e3, np.array(radii) / 1e3, np.array(parents), blank
    ), names


def without(*lobes):
    return {name: each for name, each in LUNGS.items() if not name.startswith(lobes)}


@pytest.fixture(scope="module")
def wall():
    low = np.array([-50, -30, -92])
    grid = np.moveaxis(np.mgrid[:116, :60, :158], 0, -1).astype(np.float32) + np.float32(low)
    field = np.full(grid.shape[:3], -9.0)
    for _, start, end, radius in segments(LUNGS):
        offsets, axis = grid - np.float32(start), np.float32(end - start)
        along = (offsets @ axis / (axis @ axis)).clip(0, 1)
        field = np.maximum(field, radius - length(offsets - along[..., None] * axis))
    return isosurface(field, np.eye(3) / 1e3, low / 1e3)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_the_tree_has_every_branch_and_no_spur_however_the_airway_lies(wall, seed):
    turn = Rotation.random(random_state=seed)
    turned = trimesh.Trimesh(turn.apply(np.array(wall.vertices)), wall.faces)
    airway = CtAirway.from_wall(turned)
    tree = airway.tree
    assert airway.unnamed_because == ""
    assert length(tree.points[0] - turn.apply(TOP) / 1e3) < 0.004
    assert (tree.parents < np.arange(len(tree.parents))).all()
    assert sum(not each for each in tree.children) == 7
    steps = length(tree.points[1:] - tree.points[tree.parents[1:]])
    assert 0.0007 < steps.min() <= steps.max() < 0.00101
    ahead = Raycaster(turned).cast(tree.points[tree.parents[1:]], np.float32(tree.directions[1:]))
    assert (ahead.distance > steps).all()
    for name, start, end, radius in segments(LUNGS):
        if length(end - start) > 15:
            middle = turn.apply((start + end) / 2 + 2 * normalized(end - start)) / 1e3
            node = tree.nearest(middle)
            assert tree.names[node] == name.partition("/")[0]
            assert length(tree.points[node] - middle) < 0.0015
            assert tree.radii[node] == pytest.approx(radius / 1e3, abs=0.0008)
            assert tree.directions[node] @ turn.apply(normalized(end - start)) > 0.85


def test_distances_and_generations_count_from_the_root():
    tree, _ = tree_of(LUNGS)
    nodes = tree.nearest(np.array([(0, 0, 0), (34, 0, -36), (58, -12, -28)]) / 1e3)
    assert tree.generations[nodes].tolist() == [0, 1, 2]
    assert tree.distances[nodes] == pytest.approx([0.055, 0.1045, 0.1325], abs=1e-4)


@pytest.mark.parametrize("seed", range(8))
def test_names_depend_on_neither_pose_nor_size_and_a_mirror_gets_none(seed):
    tree, names = tree_of(LUNGS)
    points = Rotation.random(random_state=seed).apply(tree.points) * (0.7 + 0.07 * seed)
    named, reason = name_airways(replace(tree, points=points))
    assert (named.names.tolist(), reason) == (names, "")
    assert set(names) == set(AIRWAYS)
    named, reason = name_airways(replace(tree, points=-points))
    assert "mirror" in reason
    assert set(named.names) == {""}


@pytest.mark.parametrize(
    "missing",
    [
        "right_upper",
        "right_middle",
        "right_lower",
        "left_upper",
        "left_lower",
        "left",
        "right inter",
    ],
)
def test_a_missing_lobe_gives_a_reason_and_no_wrong_name(missing):
    tree, names = tree_of(without(*missing.split()))
    named, reason = name_airways(tree)
    assert reason
    wrong = set(zip(names, named.names, strict=True)) - {(n, m) for n in AIRWAYS for m in (n, "")}
    # Without the middle lobe, nothing marks the end of the intermedius.
    assert wrong <= ({("right_lower", "intermedius")} if missing == "right_middle" else set())


def test_a_tracheal_bronchus_and_a_larynx_alone_have_no_name():
    tree, names = tree_of(LUNGS | {"/extra": ("trachea/top", (-25, 0, 30), 2.5)})
    assert name_airways(tree)[0].names.tolist() == names
    tall = tree.points * np.where(tree.points[:, 2:] > 0, (1, 1, 3), 1)
    named, reason = name_airways(replace(tree, points=tall))
    assert (reason, named.names[0], named.names[10]) == ("", "", "trachea")


def test_a_wall_too_thin_for_a_scope_is_refused():
    with pytest.raises(MdeError, match="3 mm across"):
        find_tree(trimesh.creation.cylinder(0.0012, 0.05))


@pytest.fixture
def tube(tmp_path):
    trimesh.creation.cylinder(4, 30).export(tmp_path / "tube.stl")
    return tmp_path / "tube.stl"


def test_a_ct_is_cached_by_content_and_privately(tube, monkeypatch):
    first = load_ct(tube)
    assert "two main bronchi" in first.unnamed_because
    (entry,) = (cache_folder() / "airways").iterdir()
    assert [stat.S_IMODE(each.stat().st_mode) for each in (entry.parent, entry)] == [0o700, 0o600]
    with monkeypatch.context() as patch:
        patch.delattr(ct, "read_surface")
        again = load_ct(moved := tube.rename(tube.with_name("moved.stl")))
    assert again.unnamed_because == first.unnamed_because
    np.testing.assert_array_equal(again.tree.points, first.tree.points)
    np.testing.assert_array_equal(again.wall.triangles, first.wall.triangles)
    trimesh.creation.cylinder(3, 30).export(moved)
    assert load_ct(moved).wall.extents[0] == pytest.approx(0.006)


def test_a_damaged_or_unwritable_cache_does_no_harm(tube, monkeypatch):
    points = load_ct(tube).tree.points
    (entry,) = (cache_folder() / "airways").iterdir()
    whole = entry.read_bytes()
    entry.write_bytes(whole.replace(points[3].tobytes(), bytes(24)))
    np.testing.assert_array_equal(load_ct(tube).tree.points, points)
    assert points[3].tobytes() in entry.read_bytes()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tube))
    np.testing.assert_array_equal(load_ct(tube).tree.points, points)


def test_what_is_no_airway_is_refused_by_name(tmp_path):
    trimesh.creation.cylinder(0.8, 10).export(tmp_path / "cm.stl")
    for name, reason in (("cm.stl", "centimetres"), ("none.nii", "no such file")):
        with pytest.raises(MdeError, match=f"{name}.*{reason}"):
            load_ct(tmp_path / name)


def test_the_mask_of_an_open_tube_gives_the_tube_back(tmp_path):
    tube = trimesh.creation.cylinder(0.005, 0.04, 64)
    tube.update_faces(np.abs(tube.face_normals[:, 2]) < 0.5)
    write_mask(tmp_path / "a.nii.gz", tube.apply_translation((0.1, -0.2, 0.3)))
    np.testing.assert_allclose(read_surface(tmp_path / "a.nii.gz").bounds, tube.bounds, atol=4e-4)


@pytest.mark.parametrize("version", ["4.2", "5.1"])
@pytest.mark.parametrize("encoding", ["ASCII", "BINARY"])
@pytest.mark.parametrize("cells", ["POLYGONS", "TRIANGLE_STRIPS"])
def test_a_legacy_vtk_file_is_read(tmp_path, version, encoding, cells):
    def block(line, values, dtype):
        text = " ".join(map(str, values)).encode()
        return (
            f"{line}\n".encode()
            + (text if encoding == "ASCII" else np.array(values, dtype).tobytes())
            + b"\n"
        )

    square = [0, 1, 2, 3] if cells == "POLYGONS" else [0, 1, 3, 2]
    data = f"# vtk DataFile Version {version}\nSPACE=RAS\n{encoding}\nDATASET POLYDATA\n".encode()
    data += block("POINTS 4 float", [0, 0, 5, 10, 0, 5, 10, 20, 5, 0, 20, 5], ">f4")
    if version == "4.2":
        data += block(f"{cells} 1 5", [4, *square], ">i4")
    else:
        data += block(f"{cells} 2 4\nOFFSETS vtktypeint64", [0, 4], ">i8")
        data += block("CONNECTIVITY vtktypeint64", square, ">i8")
    (path := tmp_path / "a.vtk").write_bytes(data)
    wall = read_surface(path, any_shape=True)
    np.testing.assert_allclose(wall.bounds * 1e3, [(-10, -20, 5), (0, 0, 5)])
    np.testing.assert_allclose(wall.triangles_cross * 1e6, [(0, 0, 200)] * 2)
    path.write_bytes(data[:-6])
    with pytest.raises(MdeError, match="not a readable mesh"):
        read_surface(path, any_shape=True)
