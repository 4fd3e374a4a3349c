import struct
import tracemalloc

import numpy as np
import pytest
import SimpleITK
import trimesh

from mde_core import MdeError
from mde_core.anatomy import masks
from mde_core.anatomy.meshes import read_surface, write_surface
from mde_core.anatomy.segments import choose_segments

Z, Y, X = np.ogrid[-40:40, -32:32, -40:40]
FORK = ((np.hypot(abs(X) - 0.5 * Z.clip(0), Y) < 8) & (abs(Z) < 37)).astype(np.uint8)
LUNG = ((X / 36) ** 2 + (Y / 30) ** 2 + (Z / 38) ** 2 < 1).astype(np.uint8)


def write(path, voxels, spacing=0.9, **metadata):
    image = SimpleITK.GetImageFromArray(voxels, isVector=voxels.ndim == 4)
    image.SetSpacing([spacing] * 3)
    for key, value in metadata.items():
        image.SetMetaData(key, str(value))
    SimpleITK.WriteImage(image, str(path))
    return path


def write_segments(path, layers, *segments):
    metadata = {
        f"Segment{number}_{key}": value
        for number, segment in enumerate(segments)
        for key, value in zip(("Name", "Layer", "LabelValue"), segment, strict=True)
    }
    return write(path, np.stack(layers, -1), **metadata)


@pytest.fixture(scope="module")
def wall(tmp_path_factory):
    return read_surface(write(tmp_path_factory.mktemp("fork") / "a.nii", FORK))


@pytest.mark.parametrize("qform", [0, 1])
def test_a_sheared_nifti_keeps_its_shear(tmp_path, wall, qform):
    data = bytearray(write(tmp_path / "a.nii", FORK).read_bytes())
    struct.pack_into("<2h", data, 252, qform, 1)
    struct.pack_into("<12f", data, 280, -0.9, 0, 0, 5, 0, -0.9, 0.27, 6, 0, 0, 0.9, 7)
    (tmp_path / "a.nii").write_bytes(data)
    expected = wall.vertices - np.outer(wall.vertices[:, 2], (0, 0.3, 0)) + (-5e-3, -6e-3, 7e-3)
    found = read_surface(tmp_path / "a.nii")
    assert found.kdtree.query(expected)[0].max() < 0.5e-3
    np.testing.assert_allclose(found.bounds, [expected.min(0), expected.max(0)], atol=0.1e-3)


@pytest.mark.parametrize(
    ("name", "label"), [("Airways", None), ("Segment_2", "segment_2"), ("Segment_2", 3)]
)
def test_the_airway_is_found_in_any_layer(tmp_path, wall, name, label):
    segments = ("lung", 0, 1), (name, 1, 3), ("airway wall", 2, 1)
    path = write_segments(tmp_path / "a.seg.nrrd", [LUNG, 3 * FORK, LUNG], *segments)
    np.testing.assert_allclose(read_surface(path, label).vertices, wall.vertices, atol=1e-7)


def test_the_parts_of_a_tree_are_joined(tmp_path, wall):
    parts = FORK * np.uint8(1 + (Z > 0))
    segments = ("lung", 0, 1), ("trachea", 1, 1), ("bronchi", 1, 2)
    found = read_surface(write_segments(tmp_path / "a.seg.nrrd", [LUNG, parts], *segments))
    np.testing.assert_allclose(found.vertices, wall.vertices, atol=1e-7)


def test_layers_that_could_each_be_the_airway_are_listed(tmp_path, wall):
    path = write_segments(tmp_path / "a.seg.nrrd", [LUNG, FORK], ("one", 0, 1), ("two", 1, 1))
    for label in (None, 1):
        with pytest.raises(MdeError, match=r"\(one, two\).*--label"):
            read_surface(path, label)
    path = write(tmp_path / "b.nrrd", np.stack([LUNG, FORK], -1))
    with pytest.raises(MdeError, match=r"\(0:1, 1:1\)"):
        read_surface(path)
    assert read_surface(path, "1:1").area == pytest.approx(wall.area)


def test_a_lung_that_is_named_after_what_it_lacks_is_not_the_airway():
    metadata = {"Segment0_Name": "Lung without airways", "Segment1_Name": "Airways"}
    assert [each.name for each in choose_segments([LUNG, FORK], metadata, None)] == ["Airways"]


@pytest.mark.parametrize(
    ("voxels", "spacing", "cause"),
    [
        (LUNG, 0.9, "lung"),
        (LUNG, 3, "lung"),
        (1 - FORK, 0.9, "inverted"),
        (np.pad(1 - FORK, 1), 2, "inverted"),
        (np.where(FORK, -1000, 40).astype(np.int16), 0.9, "raw CT"),
        (FORK.repeat(2, 0).repeat(2, 1).repeat(2, 2), 1, "lost its spacing"),
        (np.pad(FORK, [(0, 0), (224, 224), (216, 216)]), 1, "lost its spacing"),
        (FORK, 0.09, "centimetres"),
    ],
)
def test_what_is_no_airway_is_refused_with_the_cause(tmp_path, voxels, spacing, cause):
    with pytest.raises(MdeError, match=cause):
        read_surface(write(tmp_path / "a.nrrd", voxels, spacing))


def test_a_mesh_in_centimetres_is_refused(tmp_path, wall):
    trimesh.Trimesh(wall.vertices * 100, wall.faces).export(tmp_path / "a.stl")
    with pytest.raises(MdeError, match="centimetres"):
        read_surface(tmp_path / "a.stl")


def test_an_odd_phantom_is_taken_when_asked_for_and_its_surface_after_that(tmp_path):
    trimesh.creation.cylinder(30, 200).export(tmp_path / "a.stl")
    with pytest.raises(MdeError, match="--any-shape"):
        read_surface(tmp_path / "a.stl")
    write_surface(tmp_path / "surface.ply", read_surface(tmp_path / "a.stl", any_shape=True))
    assert read_surface(tmp_path / "surface.ply").extents == pytest.approx([0.06, 0.06, 0.2])


def test_stray_voxels_change_nothing_and_cost_no_memory(tmp_path):
    def read(voxels):
        path = write(tmp_path / "a.nrrd", voxels)
        tracemalloc.start()
        try:
            return read_surface(path).vertices, tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    voxels = np.pad(FORK, 60)
    clean, needed = read(voxels)
    voxels[0, 0, 0] = voxels[-1, -1, -1] = voxels[80, 92, 111] = 1
    found, peak = read(voxels)
    np.testing.assert_array_equal(found, clean)
    assert peak < 1.2 * needed


def test_a_nifti_read_in_several_slabs_gives_the_same_wall(tmp_path, wall, monkeypatch):
    monkeypatch.setattr(masks, "SMALLEST_SLAB", 1)
    found = read_surface(write(tmp_path / "a.nii.gz", FORK.astype(np.int16)))
    np.testing.assert_array_equal(found.vertices, wall.vertices)
