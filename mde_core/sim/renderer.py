"""Renders one labelled view."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from mde_core.arrays import Array
from mde_core.io.poses import Poses
from mde_core.sim.airway import Airway
from mde_core.sim.lighting import CENTIMETRE, bounce_rays, bounced_light, direct_light
from mde_core.sim.look import Look
from mde_core.sim.raycast import Hits, Raycaster
from mde_core.sim.scope import Scope
from mde_core.sim.sensor import develop
from mde_core.sim.texture import surface_detail

# A ray that meets nothing is shaded as if it ended this far away, in the dark.
FAR = 10.0


@dataclass(frozen=True)
class LabelledView:
    rgb: Array
    depth: Array  # Metres along z: NaN in the border, +Inf through an open end.
    tumour: Array
    look: Look


class Renderer:
    def __init__(self, airway: Airway) -> None:
        self._caster = Raycaster(airway)

    def outside(self, poses: Poses) -> Array:
        """Which poses lie outside the lumen, where the wall's back would pass for an airway."""
        return np.array([self._caster.is_outside(position) for position in poses.positions])

    def views(
        self, scope: Scope, poses: Poses, look: Look | None, rng: np.random.Generator
    ) -> Iterator[LabelledView]:
        """One view for each pose. With no `look`, each view draws its own."""
        rotations = Rotation.from_quat(poses.quaternions).as_matrix().astype(np.float32)
        for position, rotation in zip(poses.positions, rotations, strict=True):
            yield self._view(scope, position, rotation, look or Look.random(rng), rng)

    def _view(
        self, scope: Scope, position: Array, rotation: Array, look: Look, rng: np.random.Generator
    ) -> LabelledView:
        hits = self._caster.cast(position, scope.rays @ rotation.T)
        light = self._shade(hits, position, rotation, scope.camera.fx, look)
        image = np.stack([scope.spread(channel, 0) for channel in light], axis=-1)
        return LabelledView(
            rgb=develop(image, scope.content, look.sensor, rng),
            depth=scope.spread(hits.distance * scope.rays[:, 2], np.nan),
            tumour=scope.spread(hits.on_tumour, False),
            look=look,
        )

    def _shade(
        self, hits: Hits, position: Array, rotation: Array, focal: float, look: Look
    ) -> Array:
        distance = np.minimum(hits.distance, FAR)
        origin = (position - self._caster.centre).astype(np.float32)[:, None]
        world = np.ascontiguousarray(hits.rays.T) * distance + origin
        albedo, bumps = surface_detail(hits, world, distance / focal, look.tissue)
        points, normal = _seen_from_camera(hits, rotation)
        irradiance, highlight = direct_light(points, normal, rotation.T @ bumps, look)
        if look.lamps.bounce:
            rays = (bounce_rays(look.lamps) @ rotation.T).astype(np.float32)
            sources = _seen_from_camera(self._caster.cast(position, rays), rotation)
            irradiance = irradiance + bounced_light(points, normal, *sources, look)
        return (albedo * irradiance + highlight).astype(np.float32)


def _seen_from_camera(hits: Hits, rotation: Array) -> tuple[Array, Array]:
    points = rotation.T @ hits.rays.T * (np.minimum(hits.distance, FAR) / CENTIMETRE)
    return points, rotation.T @ hits.normal.T
