"""Surface files, which hold millimetres."""

from pathlib import Path

import numpy as np
import trimesh

from mde_core.anatomy.volume import read_mask_surface
from mde_core.errors import InputError
from mde_core.units import MM

MESH_SUFFIXES = (".stl", ".ply", ".obj")
MASK_SUFFIXES = (".nii", ".nii.gz", ".nrrd", ".nhdr")


def read_surface(path: Path, label: int | None = None) -> trimesh.Trimesh:
    """The airway wall of a mask or mesh file, in LPS metres."""
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    if path.name.lower().endswith(MASK_SUFFIXES):
        surface = read_mask_surface(path, label)
    elif path.name.lower().endswith(MESH_SUFFIXES):
        surface = _read_mesh(path)
    else:
        known = ", ".join(MASK_SUFFIXES + MESH_SUFFIXES)
        raise InputError(f"{path}: unknown kind of anatomy; save it as one of {known}")
    across = surface.extents.max() / MM
    if not 2 <= across <= 5000:
        raise InputError(
            f"{path}: read as millimetres it is {across:.3g} mm across, which no airway is; "
            "save it in millimetres"
        )
    return surface


def _read_mesh(path: Path) -> trimesh.Trimesh:
    try:
        mesh = trimesh.load_mesh(path, skip_materials=True)
    except Exception as error:  # trimesh's parsers raise every kind of error.
        raise InputError(f"{path}: not a readable mesh: {error}") from error
    if len(mesh.faces) == 0:
        raise InputError(f"{path}: the file holds no triangles")
    with path.open("rb") as file:
        # 3D Slicer names its coordinate system in the header.
        to_lps = (-1, -1, 1) if b"SPACE=RAS" in file.read(512) else (1, 1, 1)
    mesh.merge_vertices(merge_tex=True, merge_norm=True)
    return trimesh.Trimesh(mesh.vertices * np.array(to_lps) * MM, mesh.faces, process=False)


def write_surface(path: Path, surface: trimesh.Trimesh) -> None:
    trimesh.Trimesh(surface.vertices / MM, surface.faces, process=False).export(path)
