"""An airway as the renderer and the camera paths see it."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import trimesh
from scipy.spatial import KDTree

from mde_core.anatomy.centreline import wall_kdtree, wall_points
from mde_core.sim.routes import routes_of
from mde_core.utils.arrays import Array, length


@dataclass(frozen=True)
class Tumour:
    surface: trimesh.Trimesh
    centre: Array
    reach: float  # No part of it lies farther from the centre.


@dataclass(frozen=True)
class Airway:
    wall: trimesh.Trimesh
    cartilage: Array | None = None  # For each vertex: 1 on a ring, 0 between rings.
    tumours: list[Tumour] = field(default_factory=list)
    known_routes: list[Array] | None = None

    @cached_property
    def routes(self) -> list[Array]:
        return self.known_routes or routes_of(self.wall)

    @cached_property
    def surface(self) -> trimesh.Trimesh:
        """The wall's vertices and faces, then the tumours'."""
        parts = [self.wall, *(tumour.surface for tumour in self.tumours)]
        starts = np.cumsum([0, *(len(part.vertices) for part in parts[:-1])])
        faces = [part.faces + start for part, start in zip(parts, starts, strict=True)]
        vertices = np.vstack([part.vertices for part in parts])
        return trimesh.Trimesh(vertices, np.vstack(faces), process=False)

    def clearance(self, points: Array) -> Array:
        """The free distance around points of the lumen; negative within a tumour's reach."""
        free = self._wall_kdtree.query(points)[0]
        for tumour in self.tumours:
            free = np.minimum(free, length(points - tumour.centre) - tumour.reach)
        return free

    @cached_property
    def _wall_kdtree(self) -> KDTree:
        return wall_kdtree(wall_points(self.wall))
