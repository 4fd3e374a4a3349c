"""Reads the lumen from a CT segmentation: NIfTI, NRRD, or 3D Slicer's layered NRRD."""

import mmap
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage

from mde_core.anatomy.segments import choose_segments
from mde_core.utils.arrays import Array, normalized
from mde_core.utils.errors import InputError
from mde_core.utils.units import MM

MAX_VOXELS = 2**31
# Each slab of a compressed file is unpacked from the file's start. The smallest is in voxels.
MOST_SLABS, SMALLEST_SLAB = 6, 2**24
BLOCK = 4  # Voxels on a side, in the coarse search for stray ones.
STRAY = 0.01  # A piece with less than this share of the largest one's voxels is dropped.
_NIFTI_UNITS = {1: 1e3, 3: 1e-3}  # Its codes for metres and micrometres, in millimetres.


@dataclass(frozen=True)
class Mask:
    """The lumen's voxels, cropped to them, and their place in LPS metres."""

    lumen: Array
    index_to_world: Array
    origin: Array
    grid: tuple[int, ...]  # The whole volume's shape.
    fills_corners: bool  # Of the whole volume.
    is_placed: bool  # False if the file has the origin and the axes that tools write by default.


def read_mask(path: Path, label: int | str | None = None) -> Mask:
    import SimpleITK  # Slow to load, and only CT files need it.

    # Without this ITK refuses a sheared NIfTI. With it, ITK drops the shear, which _sform restores.
    os.environ["ITK_NIFTI_SFORM_PERMISSIVE"] = "1"
    SimpleITK.ProcessObject.SetGlobalWarningDisplay(False)
    reader = SimpleITK.ImageFileReader()
    # Left to itself, ITK knows these formats only by lower-case suffixes.
    is_nifti = ".nii" in path.name.lower()[-7:]
    reader.SetImageIO("NiftiImageIO" if is_nifti else "NrrdImageIO")
    try:
        reader.SetFileName(str(path).encode().decode())
        reader.ReadImageInformation()
        size = reader.GetSize()
        voxels = np.prod(size, dtype=float) * reader.GetNumberOfComponents()
        if len(size) not in (3, 4) or voxels > MAX_VOXELS:
            raise InputError(f"need a 3-D volume of up to {MAX_VOXELS:,} voxels: {size}")
        if is_nifti and len(size) == 3 and reader.GetNumberOfComponents() == 1:
            array = _read_in_slabs(reader)
        else:
            image = reader.Execute()
            array = SimpleITK.GetArrayViewFromImage(image)  # It must not outlive the image.
    except UnicodeError as error:
        raise InputError("ITK cannot open a path that is not UTF-8; rename it") from error
    except RuntimeError as error:
        reason = str(error).strip().splitlines()[-1]
        raise InputError(f"not a readable NIfTI or NRRD volume: {reason}") from error
    metadata = {key: reader.GetMetaData(key).strip() for key in reader.GetMetaDataKeys()}
    axes = (np.reshape(reader.GetDirection(), (len(size), -1)) * reader.GetSpacing())[:3, :3]
    axes, origin = _sform(metadata) or (axes, np.array(reader.GetOrigin()[:3]))
    # The array is indexed z, y, x.
    layers = [array] if array.ndim == 3 else list(np.moveaxis(array, 0 if size[3:] else -1, 0))
    segments = choose_segments(layers, metadata, label)
    layer, values = layers[segments[0].layer], [segment.value for segment in segments]
    lumen, corner = _cropped_lumen(layer, values)
    corners = layer[np.ix_(*[(0, -1)] * 3)]
    return Mask(
        lumen,
        axes[:, ::-1] * MM,
        (origin + axes[:, ::-1] @ corner) * MM,
        layer.shape,
        fills_corners=bool(np.isin(corners, values).mean() > 0.5),
        is_placed=bool(origin.any()) or not np.allclose(np.abs(axes), np.eye(3)),
    )


def _read_in_slabs(reader: Any) -> Array:
    """A volume that takes memory only where it is not zero. Read whole, ITK holds it twice."""
    import SimpleITK

    width, height, depth = reader.GetSize()
    thickness = max(-(-depth // MOST_SLABS), SMALLEST_SLAB // (width * height))
    for start in range(0, depth, thickness):
        reader.SetExtractIndex((0, 0, start))
        reader.SetExtractSize((width, height, min(thickness, depth - start)))
        image = reader.Execute()
        slab = SimpleITK.GetArrayViewFromImage(image)
        if not start:
            pages = mmap.mmap(-1, depth * slab[0].nbytes, mmap.MAP_PRIVATE)
            volume = np.frombuffer(pages, slab.dtype).reshape(depth, height, width)
        np.copyto(volume[start : start + thickness], slab, where=slab != 0)
    return volume


def _sform(metadata: Mapping[str, str]) -> tuple[Array, Array] | None:
    """A NIfTI's axes and origin in LPS millimetres, if they are sheared, as by a tilted gantry."""
    if int(metadata.get("sform_code", 0)) <= 0:
        return None
    affine = np.array([metadata[f"srow_{axis}"].split() for axis in "xyz"], float)
    affine *= np.array([[-1], [-1], [1]]) * _NIFTI_UNITS.get(int(metadata["xyzt_units"]) & 7, 1)
    directions = normalized(affine[:, :3].T)
    is_sheared = np.abs(directions @ directions.T - np.eye(3)).max() > 1e-4
    is_sound = np.isfinite(affine).all() and abs(np.linalg.det(directions)) > 0.1
    return (affine[:, :3], affine[:, 3]) if is_sheared and is_sound else None


def _cropped_lumen(voxels: Array, values: list[float]) -> tuple[Array, Array]:
    """The lumen without stray voxels, and the index of its box's corner."""
    # Far strays go on a coarse grid first, since a box around them would be the whole scan.
    counts = np.stack(list(_block_counts(voxels, values)))
    if not counts.any():
        raise InputError(f"no voxel has label {values[0]:g}")
    coarse = _box(_main_pieces(counts))
    box = tuple(slice(side.start * BLOCK, side.stop * BLOCK) for side in coarse)
    lumen = np.stack([_among(each, values) for each in voxels[box]])
    lumen = _main_pieces(lumen)
    fine = _box(lumen)
    return lumen[fine], np.array([a.start + b.start for a, b in zip(box, fine, strict=True)])


def _among(voxels: Array, values: list[float]) -> Array:
    return np.asarray(np.logical_or.reduce([voxels == value for value in values]))


def _block_counts(voxels: Array, values: list[float]) -> Iterator[Array]:
    rows, columns = (np.arange(0, side, BLOCK) for side in voxels.shape[1:])
    for start in range(0, len(voxels), BLOCK):
        slab = _among(voxels[start : start + BLOCK], values).sum(axis=0, dtype=np.uint8)
        yield np.add.reduceat(np.add.reduceat(slab, rows, 0), columns, 1, np.uint8)


def _main_pieces(counts: Array) -> Array:
    pieces, filled = ndimage.label(counts, np.ones((3, 3, 3)))[0], counts > 0
    sizes = np.bincount(pieces[filled], counts[filled])
    filled[filled.copy()] = (sizes >= STRAY * sizes.max())[pieces[filled]]
    return np.asarray(filled)


def _box(region: Array) -> tuple[slice, ...]:
    return tuple(ndimage.find_objects(region.view(np.uint8))[0])
