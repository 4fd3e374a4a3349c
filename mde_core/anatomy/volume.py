"""Airways on a voxel grid, and their surfaces."""

import numpy as np
import trimesh
from scipy import ndimage
from skimage.measure import marching_cubes

from mde_core.utils.arrays import Array
from mde_core.utils.units import MM

SMOOTHING = 0.5 * MM


def isosurface(field: Array, index_to_world: Array, origin: Array) -> trimesh.Trimesh:
    """The surface where `field` is zero; it is positive in the lumen."""
    vertices, faces, _, _ = marching_cubes(field, 0.0)
    return trimesh.Trimesh(vertices @ index_to_world.T + origin, faces, process=False)


def mask_surface(lumen: Array, index_to_world: Array, origin: Array) -> trimesh.Trimesh:
    spacing = np.linalg.norm(index_to_world, axis=0)
    # Smoothing removes most of the voxels' staircase, which would show as false ridges.
    sigma = np.maximum(SMOOTHING / spacing, 0.6)
    margin = int(3 * sigma.max()) + 2
    field = ndimage.gaussian_filter(np.pad(lumen, margin).astype(np.float32), sigma) - 0.5
    surface = isosurface(field, index_to_world, origin - index_to_world.sum(axis=1) * margin)
    return trimesh.smoothing.filter_taubin(surface, iterations=10)
