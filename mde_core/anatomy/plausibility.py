"""Refuses what is no airway, since every depth that is rendered from it would look right."""

import numpy as np
import trimesh

from mde_core.anatomy.masks import Mask
from mde_core.utils.arrays import Array, length, normalized
from mde_core.utils.errors import InputError
from mde_core.utils.units import MM

MILLILITRE = 1e-6
LARGEST_VOLUME = 500 * MILLILITRE
NARROWEST, WIDEST, LONGEST = 3.5 * MM, 40 * MM, 450 * MM
# Of a mask with 1 mm voxels, which is what tools write when they have lost the spacing.
# It is judged more strictly if it has lost its origin too. No CT is 512 mm across.
USUAL_PLACED, USUAL_UNPLACED, CT_GRID = (32 * MM, 350 * MM), (24 * MM, 290 * MM), 512
CHORDS, RAYS, ENCLOSED = 600, 48, 0.8

_OVERRIDE = (
    "If it is right, as for a phantom, give mde render --any-shape; its surface.ply then serves "
    "in recipes and for --surface"
)
_LOST_SPACING = "so it has probably lost its spacing; save it with the CT's own header"


def check_extent(extent: float) -> None:
    """Refuse a size, in metres, that suggests a wrong unit. This holds even for a phantom."""
    if not 2 * MM <= extent <= 5000 * MM:
        raise InputError(
            f"read as millimetres it is {extent / MM:.3g} mm across, which no airway is; "
            "save it in millimetres"
        )


def check_mask(mask: Mask) -> None:
    """Refuse what can be told before meshing, which would take gigabytes for a lung."""
    volume = mask.lumen.sum() * abs(np.linalg.det(mask.index_to_world))
    if mask.fills_corners:
        _refuse("the mask is inverted: it marks the corners of the scan, and must mark the lumen")
    # The scanner's round field of view, or padding, may keep the corners empty.
    if volume > LARGEST_VOLUME and mask.lumen.sum() > 0.6 * np.prod(mask.grid, dtype=float):
        _refuse("the mask is inverted: it marks most of the scan, and must mark the lumen")
    if _has_unit_voxels(mask) and min(mask.grid[1:]) >= CT_GRID:
        _refuse(f"it has a CT's grid, with voxels of exactly 1 mm, {_LOST_SPACING}")
    if volume > LARGEST_VOLUME:
        also = ", or check its spacing, which is exactly 1 mm" * _has_unit_voxels(mask)
        _refuse(
            f"it holds {volume / MILLILITRE:.0f} ml, as a lung does, and an airway holds under "
            f"{LARGEST_VOLUME / MILLILITRE:.0f}; segment the airway alone{also}"
        )


def check_wall(wall: trimesh.Trimesh, mask: Mask | None = None) -> None:
    """Refuse a wall of an impossible width or length. `mask` is what it was made from, if any."""
    width, extent = widest_lumen(wall), wall.extents.max()
    size = f"it is {extent / MM:.3g} mm long and up to {width / MM:.3g} mm wide inside"
    in_millimetres = "correct its spacing" if mask else "save it in millimetres"
    if not width:
        _refuse("it encloses no lumen")
    if width < NARROWEST:
        _refuse(f"{size}, which no scope fits; if it is in centimetres, {in_millimetres}")
    widest, longest = USUAL_PLACED if mask and mask.is_placed else USUAL_UNPLACED
    is_large = width > widest or extent > longest
    if mask and _has_unit_voxels(mask) and is_large and width < extent / 4:
        _refuse(f"{size}, with voxels of exactly 1 mm, {_LOST_SPACING}")
    if extent > LONGEST:
        _refuse(f"{size}, which no airway is; {in_millimetres}")
    if width > WIDEST:
        _refuse(f"{size}, like a lung or another solid organ; segment the airway alone")


def widest_lumen(wall: trimesh.Trimesh) -> float:
    """The diameter of the widest place that the wall encloses. It may be open, or wound any way."""
    starts, faces = trimesh.sample.sample_surface(wall, CHORDS, seed=0)
    across = np.vstack([wall.face_normals[faces], -wall.face_normals[faces]])
    starts = np.vstack([starts, starts]) + across * 1e-4 * wall.scale
    chords = _ranges(wall, starts, across)
    hit = np.isfinite(chords)
    middles = starts[hit] + across[hit] * chords[hit, None] / 2
    if not len(middles):
        return 0.0
    directions = normalized(np.random.default_rng(0).normal(size=(RAYS, 3)))
    ranges = _ranges(wall, np.repeat(middles, RAYS, 0), np.tile(directions, (len(middles), 1)))
    ranges = ranges.reshape(-1, RAYS)
    inside = np.isfinite(ranges).mean(axis=1) >= ENCLOSED
    return 2 * float(ranges[inside].min(axis=1).max(initial=0))


def _ranges(wall: trimesh.Trimesh, origins: Array, directions: Array) -> Array:
    """How far each ray goes before it meets the wall, or Inf."""
    faces = wall.ray.intersects_first(origins, directions)
    normals, corners = wall.face_normals[faces], wall.vertices[wall.faces[faces, 0]]
    height = np.abs(((corners - origins) * normals).sum(axis=1))
    slope = np.abs((directions * normals).sum(axis=1))
    return np.where((faces >= 0) & (slope > 0), height / np.maximum(slope, 1e-12), np.inf)


def _has_unit_voxels(mask: Mask) -> bool:
    return bool(np.allclose(length(mask.index_to_world.T), 1 * MM, rtol=1e-5, atol=0))


def _refuse(cause: str) -> None:
    raise InputError(f"this is no airway: {cause}. {_OVERRIDE}")
