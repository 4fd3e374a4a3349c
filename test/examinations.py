"""A short simulated examination of a small airway, which is quick to prepare."""

import numpy as np
import trimesh

from mde_core import FieldOfView
from mde_core.anatomy.meshes import isosurface, write_surface
from mde_core.sim.examination.recording import render_examination
from mde_core.sim.job import RenderJob
from mde_core.sim.scope import Scope
from mde_core.sim.tree import CENTRAL_AIRWAYS

FRAMES, CT = 60, "airway.ply"
TRACHEA_LENGTH, TRACHEA_RADIUS, VOXEL = 50, 7.5, 1.2  # In millimetres.


def small_airway() -> trimesh.Trimesh:
    """The central airways as plain tubes, with a fork at the end of each lobe's bronchus."""
    tubes = {"trachea": (np.array([0.0, 0, TRACHEA_LENGTH]), np.zeros(3), TRACHEA_RADIUS)}
    for name, (parent, heading, length, share) in CENTRAL_AIRWAYS.items():
        start, heading = tubes[parent][1], np.array(heading) / np.linalg.norm(heading)
        tubes[name] = start, (end := start + length * heading), share * TRACHEA_RADIUS
        for side in (-1, 1) if name.endswith(("upper", "middle", "lower")) else ():
            onward = heading + 0.7 * side * np.cross(heading, (0, 1, 0.1))
            tubes[name, side] = end, end + 14 * onward, max(0.7 * share * TRACHEA_RADIUS, 2.2)
    ends = np.array([tube[:2] for tube in tubes.values()]).reshape(-1, 3)
    low, high = ends.min(axis=0) - 10, ends.max(axis=0) + 10
    grid = np.stack(np.meshgrid(*map(np.arange, low, high, [VOXEL] * 3), indexing="ij"), axis=-1)
    field = np.full(grid.shape[:3], -np.inf)
    for start, end, radius in tubes.values():
        axis = end - start
        along = ((grid - start) @ axis / (axis @ axis)).clip(0, 1)[..., None]
        field = np.maximum(field, radius - np.linalg.norm(grid - start - along * axis, axis=-1))
    return isosurface(field, np.eye(3) * VOXEL / 1e3, low / 1e3)


def write_examination(folder):
    wall = folder.with_name(CT)
    write_surface(wall, small_airway())
    scope = Scope.equidistant(128, 128, FieldOfView(110), "round")
    render_examination(RenderJob(scope, wall, frames=FRAMES, seed=2), folder)
    wall.rename(folder / CT)
    return folder
