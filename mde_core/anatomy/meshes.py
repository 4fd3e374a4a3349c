"""The airway's wall as a mesh in metres: from a mask, from a mesh file, and saved as PLY."""

from pathlib import Path

import numpy as np
import trimesh
from scipy import ndimage
from skimage.measure import marching_cubes

from mde_core.anatomy.masks import read_mask
from mde_core.anatomy.plausibility import check_extent, check_mask, check_wall
from mde_core.anatomy.vtk import read_vtk
from mde_core.utils.arrays import Array
from mde_core.utils.errors import InputError
from mde_core.utils.units import MM

SMOOTHING = 0.5 * MM
MESH_SUFFIXES = (".stl", ".ply", ".obj", ".vtk")
MASK_SUFFIXES = (".nii", ".nii.gz", ".nrrd", ".nhdr")
ACCEPTED = b"comment mde_ros wall, in LPS millimetres\n"


def read_surface(
    path: Path, label: int | str | None = None, any_shape: bool = False
) -> trimesh.Trimesh:
    """The airway wall of a mask or mesh file, in LPS metres.

    `label` is the lumen's value or segment name. With `any_shape`, it need not look like an airway.
    """
    try:
        if not path.is_file():
            raise InputError("no such file")
        if path.name.lower().endswith(MASK_SUFFIXES):
            return _mask_wall(path, label, any_shape)
        if path.name.lower().endswith(MESH_SUFFIXES):
            return _mesh_wall(path, any_shape)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    known = ", ".join(MASK_SUFFIXES + MESH_SUFFIXES)
    raise InputError(f"{path}: unknown kind of anatomy; save it as one of {known}")


def _mask_wall(path: Path, label: int | str | None, any_shape: bool) -> trimesh.Trimesh:
    mask = read_mask(path, label)
    if not any_shape:
        check_mask(mask)
    check_extent(float((np.abs(mask.index_to_world) @ mask.lumen.shape).max()))
    try:
        wall = mask_surface(mask.lumen, mask.index_to_world, mask.origin)
    except ValueError as error:
        raise InputError("the segmentation is too thin to hold a lumen") from error
    if not any_shape:
        check_wall(wall, mask)
    return wall


def _mesh_wall(path: Path, any_shape: bool) -> trimesh.Trimesh:
    try:
        is_vtk = path.suffix.lower() == ".vtk"
        mesh = read_vtk(path) if is_vtk else trimesh.load_mesh(path, skip_materials=True)
    except Exception as error:  # trimesh's parsers raise every kind of error.
        raise InputError(f"not a readable mesh: {error}") from error
    if len(mesh.faces) == 0:
        raise InputError("the file holds no triangles")
    with path.open("rb") as file:
        header = file.read(512)
    # 3D Slicer names its coordinate system in the header.
    to_lps = (-1, -1, 1) if b"SPACE=RAS" in header else (1, 1, 1)
    mesh.merge_vertices(merge_tex=True, merge_norm=True)
    wall = trimesh.Trimesh(mesh.vertices * np.array(to_lps) * MM, mesh.faces, process=False)
    check_extent(wall.extents.max())
    if not (any_shape or ACCEPTED in header):
        check_wall(wall)
    return wall


def write_surface(path: Path, surface: trimesh.Trimesh) -> None:
    """A PLY file that is read again without a check of its shape."""
    mesh = trimesh.Trimesh(surface.vertices / MM, surface.faces, process=False)
    path.write_bytes(mesh.export(file_type="ply").replace(b"element ", ACCEPTED + b"element ", 1))


def isosurface(field: Array, index_to_world: Array, origin: Array) -> trimesh.Trimesh:
    """The surface where `field` is zero; it is positive in the lumen."""
    vertices, faces, _, _ = marching_cubes(field, 0.0)
    return trimesh.Trimesh(vertices @ index_to_world.T + origin, faces, process=False)


def mask_surface(lumen: Array, index_to_world: Array, origin: Array) -> trimesh.Trimesh:
    spacing = np.linalg.norm(index_to_world, axis=0)
    # Smoothing removes most of the voxels' staircase, which would show as false ridges.
    sigma = np.maximum(SMOOTHING / spacing, 0.6)
    margin = int(3 * sigma.max()) + 2
    field = np.pad(lumen, margin).astype(np.float32)
    ndimage.gaussian_filter(field, sigma, output=field)
    field -= 0.5
    surface = isosurface(field, index_to_world, origin - index_to_world.sum(axis=1) * margin)
    return trimesh.smoothing.filter_taubin(surface, iterations=10)
