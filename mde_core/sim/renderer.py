"""Renders one labelled view."""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np
from tqdm import tqdm

from mde_core.anatomy.raycast import Hits, Raycaster
from mde_core.geometry.pose import rotation_of
from mde_core.geometry.trajectory import Trajectory
from mde_core.sim.airway import Airway
from mde_core.sim.appearance import Appearance, Clutter
from mde_core.sim.instrument import TUBE_RADII, Rod, Tube, random_tool
from mde_core.sim.lighting import CENTIMETRE, bounce_rays, bounced_light, direct_light
from mde_core.sim.scope import Scope
from mde_core.sim.sensor import blur_and_tint, expose, sensor_noise
from mde_core.sim.texture import add_bubbles, add_secretions, surface_detail
from mde_core.utils.arrays import Array, length, normalized
from mde_core.utils.workers import cores, in_threads

# A ray that meets nothing is shaded as if it ended this far away, in the dark.
FAR = 10.0
BACKDROP = 0.3  # The depth through an opening: beyond any model's range, and within a label's.
MOST_RAYS = 5_000_000  # Under way at once. Each takes about 300 bytes.


@dataclass(frozen=True)
class LabelledView:
    rgb: Array
    depth: Array  # Metres along z: NaN in the border, +Inf through an open end.
    tumour: Array
    appearance: Appearance
    instrument: Array | None = None  # For a cluttered view, the pixels on a tool or the tube.


class Renderer:
    def __init__(self, airway: Airway) -> None:
        self._caster = Raycaster(airway.surface, airway.cartilage)
        self._wall_faces = len(airway.wall.faces)

    def outside(self, poses: Trajectory) -> Array:
        """Which poses lie outside the lumen, where the wall's back would pass for an airway."""
        positions = tqdm(poses.positions, "check the poses", delay=2, leave=False)
        return np.array([self._caster.is_outside(position) for position in positions])

    def views(
        self,
        scope: Scope,
        poses: Trajectory,
        appearance: Appearance | None,
        rng: np.random.Generator,
        cluttered: bool = False,
    ) -> Iterator[LabelledView]:
        """One view for each pose. With no `appearance`, each view draws its own."""
        for position, rotation in placements(poses):
            yield self.view(
                scope, position, rotation, appearance or Appearance.random(rng, cluttered), rng
            )

    def views_in_parallel(
        self,
        scope: Scope,
        poses: Trajectory,
        appearance: Appearance | None,
        rng: np.random.Generator,
    ) -> Iterator[LabelledView]:
        """The same views as `views` gives with no clutter, from all cores."""

        def jobs() -> Iterator[Callable[[], LabelledView]]:
            for placement in placements(poses):
                own = appearance or Appearance.random(rng)
                yield partial(self.view, scope, *placement, own, deepcopy(rng))
                sensor_noise(scope.content, rng)  # Moves past all that this view will draw.

        threads = threads_for(scope)
        return in_threads(lambda job: job(), jobs(), threads, threads)

    def view(
        self,
        scope: Scope,
        position: Array,
        rotation: Array,
        appearance: Appearance,
        rng: np.random.Generator,
        stretch: Array | None = None,
        tool: Sequence[Rod] = (),
    ) -> LabelledView:
        """`stretch` scales the airway along the world's axes, and `position` moves with it."""
        clutter, focal = appearance.clutter, scope.camera.fx
        rays = scope.rays @ rotation.T
        at_rest = rays if stretch is None else normalized(rays / stretch.astype(np.float32))
        hits = self._caster.cast(position, at_rest)
        distance = np.minimum(hits.distance, FAR)
        origin = (position - self._caster.centre).astype(np.float32)[:, None]
        world = np.ascontiguousarray(hits.rays.T) * distance + origin
        on_tumour = hits.face >= self._wall_faces
        albedo, bumps = surface_detail(hits, on_tumour, world, distance / focal, appearance.tissue)
        if clutter.blood or clutter.mucus:
            albedo, bumps = add_secretions(albedo, bumps, world, clutter, rng)
        if stretch is not None:
            hits = _stretched(hits, rays, stretch.astype(np.float32))
        if clutter.opening:
            _cut_open(hits, rng)
        on_instrument = np.zeros(len(distance), bool)
        for part in chain(tool, _instruments(clutter, hits, rotation, rng)):
            on_instrument |= _draw_tool(part, hits, rotation, albedo, bumps)
        light = self._shade(hits, position, rotation, albedo, bumps, appearance)
        if clutter.bubbles:
            light = add_bubbles(light, scope.rays.T, distance, clutter.bubbles, rng)
        image = np.stack([scope.spread(channel, 0) for channel in light], axis=-1)
        if clutter != Clutter():
            image = blur_and_tint(image, scope.spread(hits.distance, np.nan), focal, clutter, rng)
        return LabelledView(
            rgb=expose(image, scope.content, appearance.sensor, rng),
            depth=scope.spread(hits.distance * scope.rays[:, 2], np.nan),
            tumour=scope.spread(on_tumour & ~on_instrument, False),
            appearance=appearance,
            instrument=None if clutter == Clutter() else scope.spread(on_instrument, False),
        )

    def _shade(
        self,
        hits: Hits,
        position: Array,
        rotation: Array,
        albedo: Array,
        bumps: Array,
        appearance: Appearance,
    ) -> Array:
        points, normal = _seen_from_camera(hits, rotation)
        lit = (
            self._lamp_visibility(hits, position, rotation, appearance)
            if appearance.clutter.shadows
            else None
        )
        irradiance, highlight = direct_light(points, normal, rotation.T @ bumps, appearance, lit)
        if appearance.lamps.bounce:
            rays = (bounce_rays(appearance.lamps) @ rotation.T).astype(np.float32)
            sources = _seen_from_camera(self._caster.cast(position, rays), rotation)
            irradiance = irradiance + bounced_light(points, normal, *sources, appearance)
        return (albedo * irradiance + highlight).astype(np.float32)

    def _lamp_visibility(
        self, hits: Hits, position: Array, rotation: Array, appearance: Appearance
    ) -> Array:
        seen = hits.rays * np.minimum(hits.distance, FAR)[:, None]
        lamps = np.array(appearance.lamps.positions) @ rotation.T
        lit = np.array([self._caster.is_visible(position + lamp, seen - lamp) for lamp in lamps])
        # A lamp that the pose puts inside the wall would in truth have pushed it aside.
        return lit | (lit.mean(axis=1, keepdims=True) < 0.6)


def threads_for(scope: Scope) -> int:
    return max(1, min(cores(), MOST_RAYS // len(scope.rays)))


def placements(poses: Trajectory) -> Iterator[tuple[Array, Array]]:
    """Each pose as a position and a rotation matrix."""
    rotations = rotation_of(poses.quaternions).as_matrix().astype(np.float32)
    return zip(poses.positions, rotations, strict=True)


def _stretched(hits: Hits, rays: Array, stretch: Array) -> Hits:
    distance = hits.distance * length(hits.rays * stretch)
    return replace(hits, rays=rays, distance=distance, normal=normalized(hits.normal / stretch))


def _cut_open(hits: Hits, rng: np.random.Generator) -> None:
    """Take a ball out of the wall, around one of its farther points."""
    distance = np.minimum(hits.distance, FAR)
    candidates = rng.integers(len(distance), size=rng.choice([4, 200]))
    site = candidates[distance[candidates].argmax()]
    points = hits.rays * distance[:, None]
    hole = length(points - points[site]) < distance[site] * rng.uniform(0.2, 0.5)
    hits.distance[hole] = BACKDROP


def _instruments(
    clutter: Clutter, hits: Hits, rotation: Array, rng: np.random.Generator
) -> Iterator[Rod | Tube]:
    if clutter.instrument:
        yield from random_tool(rng)
    if clutter.tube:
        # It lies along the lumen, and only a trachea or a main bronchus has room for it.
        farthest = int(hits.distance.argmax())
        heading = normalized(hits.rays[farthest] @ rotation)
        if hits.distance.min() > 1.3 * TUBE_RADII[1] and heading[2] > 0.9:
            yield Tube.random(heading, rng)


def _draw_tool(tool: Rod | Tube, hits: Hits, rotation: Array, albedo: Array, bumps: Array) -> Array:
    """Draw a tool into `hits`, `albedo` and `bumps`, and return the mask of rays that meet it."""
    rays = hits.rays @ rotation
    distance = tool.distance(rays)
    met = distance < hits.distance
    normal, albedo[:, met] = tool.surface(rays[met] * distance[met, None])
    hits.distance[met], hits.normal[met] = distance[met], normal @ rotation.T
    bumps[:, met] = 0
    return np.asarray(met)


def _seen_from_camera(hits: Hits, rotation: Array) -> tuple[Array, Array]:
    points = rotation.T @ hits.rays.T * (np.minimum(hits.distance, FAR) / CENTIMETRE)
    return points, rotation.T @ hits.normal.T
