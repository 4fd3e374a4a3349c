"""Saves an airway's wall as the mask that a CT of it would give."""

from pathlib import Path

import numpy as np
import trimesh

from mde_core.anatomy.raycast import Raycaster
from mde_core.utils.arrays import Array
from mde_core.utils.units import MM

SPACING = 0.6 * MM
MARGIN = 3.3  # In voxels. Not whole, so that no ray runs along a flat end.


def write_mask(path: Path, wall: trimesh.Trimesh) -> None:
    """Write the lumen of a wall in LPS metres as NIfTI."""
    import SimpleITK  # Slow to load, and only CT files need it.

    origin = wall.bounds[0] - MARGIN * SPACING
    shape = np.ceil(wall.extents / SPACING + 2 * MARGIN).astype(int)
    caster = Raycaster(wall)
    # A ray through an open end miscounts, and the other two axes outvote it.
    votes = sum(_odd_crossings(caster, origin, shape, axis) for axis in range(3))
    image = SimpleITK.GetImageFromArray(np.asarray(votes >= 2, np.uint8).T)
    image.SetSpacing([SPACING / MM] * 3)
    image.SetOrigin((origin / MM).tolist())
    SimpleITK.WriteImage(image, str(path), useCompression=True)


def _odd_crossings(caster: Raycaster, origin: Array, shape: Array, axis: int) -> Array:
    """1 in each voxel that a ray along an axis reaches through an odd number of walls."""
    crossings = np.zeros(shape, np.uint8)
    heading = np.eye(3, dtype=np.float32)[axis]
    places = np.argwhere(np.ones(np.where(heading, 1, shape), bool)).astype(float)
    while len(places):
        hits = caster.cast(origin + places * SPACING, np.tile(heading, (len(places), 1)))
        met = np.isfinite(hits.distance)
        places = places[met]
        places[:, axis] += hits.distance[met] / SPACING + 0.002
        crossings[tuple(np.ceil(places).astype(int).T)] ^= 1
    return np.bitwise_xor.accumulate(crossings, axis)
