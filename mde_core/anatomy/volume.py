"""Airways on a voxel grid, and their surfaces."""

from pathlib import Path

import numpy as np
import trimesh
from scipy import ndimage
from skimage.measure import marching_cubes

from mde_core.arrays import Array
from mde_core.errors import InputError
from mde_core.units import MM

MAX_VOXELS = 2**31
SMOOTHING = 0.5 * MM


def isosurface(field: Array, index_to_world: Array, origin: Array) -> trimesh.Trimesh:
    """The surface where `field` is zero; it is positive in the lumen."""
    vertices, faces, _, _ = marching_cubes(field, 0.0)
    return trimesh.Trimesh(vertices @ index_to_world.T + origin, faces, process=False)


def read_mask_surface(path: Path, label: int | None = None) -> trimesh.Trimesh:
    """The wall of a CT segmentation, in LPS metres. Of a layered file, the first layer is read."""
    lumen, index_to_world, origin = _read_lumen(path, label)
    try:
        return mask_surface(lumen, index_to_world, origin)
    except ValueError as error:
        raise InputError(f"{path}: the segmentation is too thin to hold a lumen") from error


def mask_surface(lumen: Array, index_to_world: Array, origin: Array) -> trimesh.Trimesh:
    spacing = np.linalg.norm(index_to_world, axis=0)
    # Smoothing removes most of the voxels' staircase, which would show as false ridges.
    sigma = np.maximum(SMOOTHING / spacing, 0.6)
    margin = int(3 * sigma.max()) + 2
    field = ndimage.gaussian_filter(np.pad(lumen, margin).astype(np.float32), sigma) - 0.5
    surface = isosurface(field, index_to_world, origin - index_to_world.sum(axis=1) * margin)
    return trimesh.smoothing.filter_taubin(surface, iterations=10)


def _read_lumen(path: Path, label: int | None) -> tuple[Array, Array, Array]:
    import SimpleITK  # Slow to load, and only CT files need it.

    reader = SimpleITK.ImageFileReader()
    reader.SetFileName(str(path))
    # Left to itself, ITK knows these formats only by lower-case suffixes.
    reader.SetImageIO("NiftiImageIO" if ".nii" in path.name.lower()[-7:] else "NrrdImageIO")
    try:
        reader.ReadImageInformation()
        size = reader.GetSize()
        if len(size) != 3 or np.prod(size, dtype=float) > MAX_VOXELS:
            raise InputError(f"{path}: need a 3-D volume of up to {MAX_VOXELS:,} voxels: {size}")
        image = reader.Execute()
    except RuntimeError as error:
        reason = str(error).strip().splitlines()[-1]
        raise InputError(f"{path}: not a readable NIfTI or NRRD volume: {reason}") from error
    if image.GetNumberOfComponentsPerPixel() > 1:
        image = SimpleITK.VectorIndexSelectionCast(image, 0)
    axes = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing() * MM
    # The array is indexed z, y, x. It is a view, which must not outlive the image.
    lumen, corner = _cropped_lumen(SimpleITK.GetArrayViewFromImage(image), label, path)
    return lumen, axes[:, ::-1], np.array(image.GetOrigin()) * MM + axes[:, ::-1] @ corner


def _cropped_lumen(voxels: Array, label: int | None, path: Path) -> tuple[Array, Array]:
    def chosen(values: Array) -> Array:
        return np.asarray(values != 0 if label is None else values == label)

    # Slice by slice, so that nothing else is as large as the volume.
    outlines = [(each.any(axis=1), each.any(axis=0)) for each in map(chosen, voxels)]
    rows, columns = map(np.array, zip(*outlines, strict=True))
    if not rows.any():
        raise InputError(f"{path}: no voxel has {f'label {label}' if label else 'a label'}")
    filled = map(np.flatnonzero, (rows.any(axis=1), rows.any(axis=0), columns.any(axis=0)))
    box = tuple(slice(indices[0], indices[-1] + 1) for indices in filled)
    lumen = chosen(voxels[box])
    values = np.unique(voxels[box][lumen])
    if len(values) > 64:
        raise InputError(f"{path}: this holds grey values, not labels; segment the airway first")
    if len(values) > 1:
        labels = ", ".join(f"{value:g}" for value in values)
        raise InputError(
            f"{path} has several labels ({labels}); name the lumen's with --label in mde "
            "render, whose surface.ply then serves in recipes and for --surface"
        )
    return lumen, np.array([side.start for side in box])
