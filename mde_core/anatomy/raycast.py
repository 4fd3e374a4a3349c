"""Finds what each ray meets, with Embree."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import trimesh
from embreex.mesh_construction import TriangleMesh
from embreex.rtcore_scene import EmbreeScene

from mde_core.utils.arrays import Array, length, normalized
from mde_core.utils.units import MM


@dataclass(frozen=True)
class Hits:
    """One row for each ray, in the world's axes."""

    rays: Array
    distance: Array  # +Inf where the ray leaves through an open end.
    normal: Array  # Faces the ray's origin.
    face: Array  # The triangle's index, or -1.
    vertex_value: Array  # The caster's `vertex_values`, interpolated at the hit.


class Raycaster:
    """Casts rays at a mesh in metres, which may be open and wound either way."""

    def __init__(self, surface: trimesh.Trimesh, vertex_values: Array | None = None) -> None:
        """`vertex_values` holds a number for each of the first vertices. The rest get 0."""
        # Embree works in float32, so keep coordinates small.
        self.centre = surface.bounds.mean(axis=0)
        self._faces = np.asarray(surface.faces, np.int32)
        self._scene = EmbreeScene(robust=True)
        TriangleMesh(self._scene, (surface.vertices - self.centre).astype(np.float32), self._faces)
        self._attributes = np.zeros((len(surface.vertices), 4), np.float32)
        for corner in range(3):
            np.add.at(self._attributes[:, :3], self._faces[:, corner], surface.triangles_cross)
        self._attributes[:, :3] = normalized(self._attributes[:, :3])
        if vertex_values is not None:
            self._attributes[: len(vertex_values), 3] = vertex_values

    def is_outside(self, point: Array) -> bool:
        """Whether a point lies outside the lumen."""
        # From outside, many rays escape, and the rest go in through one wall and out another.
        rays = normalized(np.random.default_rng(0).normal(size=(256, 3))).astype(np.float32)
        distance = self.cast(point, rays).distance
        met = np.isfinite(distance)
        if met.mean() > 0.75 or not met.any():
            return not met.any()
        beyond = point + rays[met] * (distance[met, None] + 0.01 * MM)
        return bool(np.isfinite(self.cast(beyond, rays[met]).distance).mean() > 0.4)

    def is_visible(self, origin: Array, offsets: Array) -> Array:
        """Whether nothing lies between an origin and the points at N x 3 offsets from it."""
        rays = normalized(offsets).astype(np.float32, order="C")
        free = self._scene.run(self._origins(origin, rays), rays, query="DISTANCE")
        return np.asarray(free > 0.9 * length(offsets))

    def _origins(self, origin: Array, rays: Array) -> Array:
        return np.broadcast_to(origin - self.centre, rays.shape).astype(np.float32, order="C")

    def cast(self, origin: Array, rays: Array) -> Hits:
        """Return the first hit of each unit ray (N x 3, float32) from one origin or from N."""
        found = self._scene.run(self._origins(origin, rays), rays, output=1)
        met = found["primID"] >= 0
        faces = np.where(met, found["primID"], 0)
        u, v = np.where(met, found["u"], 0), np.where(met, found["v"], 0)
        corners = self._attributes.take(self._faces.take(faces, axis=0), axis=0)
        blended = np.einsum("nc,nca->na", np.stack([1 - u - v, u, v], axis=-1), corners)
        normal = normalized(blended[:, :3])
        # Meshes come with either winding. The face's own normal tells which side the ray met.
        flat = np.where(met[:, None], found["Ng"], 0)
        away = np.einsum("ni,ni->n", flat, rays) * np.einsum("ni,ni->n", flat, normal) > 0
        normal *= np.where(away, np.float32(-1), np.float32(1))[:, None]
        distance = np.where(met, found["tfar"], np.float32(np.inf))
        return Hits(rays, distance, normal, found["primID"], blended[:, 3])

    def cast_bundles(self, origins: Array, rays: Array) -> tuple[Array, Array]:
        """Cast H x N x 3 unit rays (float32) from H origins, faster than `cast` does.

        Return the H x N distances, +Inf for a miss, and the triangles' unit normals, of any sign.
        """
        starts = np.repeat((origins - self.centre).astype(np.float32), rays.shape[1], axis=0)
        found = self._scene.run(starts, rays.reshape(-1, 3), output=1)
        faces = found["primID"].reshape(rays.shape[:2])
        distance = np.where(faces >= 0, found["tfar"].reshape(faces.shape), np.float32(np.inf))
        return distance, self._face_normals.take(faces, axis=0)

    @cached_property
    def _face_normals(self) -> Array:
        """The mean of each triangle's vertex normals, which hides the steps between voxels."""
        return normalized(self._attributes[:, :3][self._faces].sum(axis=1))
