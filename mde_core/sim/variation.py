"""Turns one wall into many patients: another build, rings, folds, stenoses and tumours."""

import numpy as np
import trimesh
from scipy.spatial import KDTree

from mde_core.sim.airway import Airway, Tumour
from mde_core.sim.noise import waves
from mde_core.sim.routes import ROUTE_STEP
from mde_core.sim.simulation import ADULT_TRACHEA
from mde_core.sim.tree import POSTERIOR, procedural_surface
from mde_core.utils.arrays import Array, length, normalized
from mde_core.utils.units import MM


def procedural_airway(rng: np.random.Generator) -> Airway:
    return vary_airway(Airway(procedural_surface(rng)), rng)


def vary_airway(
    airway: Airway, rng: np.random.Generator, trachea: float = ADULT_TRACHEA, folded: bool = False
) -> Airway:
    """A new adult with this airway's branching. Its trachea becomes about `trachea` across."""
    vertices, routes = _reshape(airway, rng, trachea)
    inward, radius, travelled = _tube_coordinates(vertices, routes)
    cartilage, ring_height = _rings(vertices, inward, radius, travelled, rng)
    roughness = waves(vertices, rng.uniform(3, 14) * MM, rng)[:, 0] * rng.random() ** 2 * 0.2 * MM
    lift = (ring_height * (cartilage - cartilage.mean()) + roughness) * np.minimum(
        radius / (6 * MM), 1
    )
    open_share = np.ones(len(vertices))
    if folded:
        open_share -= _folds(vertices, inward, travelled, trachea, rng)
    for _ in range(rng.choice(3, p=[0.7, 0.25, 0.05])):
        open_share *= 1 - _stenosis(vertices, inward, radius, _site(routes, rng), rng)
    vertices = vertices + inward * (lift + radius * (1 - open_share))[:, None]
    wall = trimesh.Trimesh(vertices, airway.wall.faces, process=False)
    tumours = [grow_tumour(vertices, _site(routes, rng), rng) for _ in range(rng.integers(0, 4))]
    return Airway(wall, cartilage, tumours, routes)


def _reshape(airway: Airway, rng: np.random.Generator, trachea: float) -> tuple[Array, list[Array]]:
    points = np.vstack([airway.wall.vertices, *airway.routes])
    own_radius = np.quantile(airway.clearance(airway.routes[0][::4]), 0.8)
    size = (trachea / 2 + np.clip(rng.normal(0, 0.8), -2, 3) * MM) / own_radius
    points = points * size * np.exp(rng.normal(0, 0.04, 3))
    points = points + waves(points, 110 * MM, rng, 3) * rng.uniform(0.3, 1.8) * MM
    points = points + waves(points, 30 * MM, rng, 3) * rng.uniform(0.1, 0.55) * MM
    sizes = [len(airway.wall.vertices), *map(len, airway.routes)]
    vertices, *routes = np.split(points, np.cumsum(sizes)[:-1])
    return vertices, routes


def _tube_coordinates(vertices: Array, routes: list[Array]) -> tuple[Array, Array, Array]:
    """Per vertex: the step toward the axis, the distance to it, and the way from the trachea."""
    axis = np.vstack(routes)
    tangents = np.vstack([normalized(np.gradient(route, axis=0)) for route in routes])
    arcs = np.concatenate([np.arange(len(route)) * ROUTE_STEP for route in routes])
    distinct = np.unique(np.rint(axis / MM), axis=0, return_index=True)[1]
    axis, tangents, arcs = axis[distinct], tangents[distinct], arcs[distinct]
    distances, nearest = KDTree(axis).query(vertices, k=10)
    # Weights that reach zero at the last neighbour keep the result continuous across forks.
    weights = distances[:, -1:] - distances + 1e-9
    weights /= weights.sum(axis=1, keepdims=True)
    offsets = vertices[:, None] - axis[nearest]
    ahead = np.einsum("nki,nki->nk", offsets, tangents[nearest])
    toward = -np.einsum("nk,nki->ni", weights, offsets)
    # Twigs that no route enters have no axis here, and are left as they are.
    near_axis = np.exp(-((np.einsum("nk,nk->n", weights, ahead) / (3 * MM)) ** 2))
    travelled = np.einsum("nk,nk->n", weights, arcs[nearest] + ahead)
    return normalized(toward) * near_axis[:, None], length(toward), travelled


def _rings(
    vertices: Array, inward: Array, radius: Array, travelled: Array, rng: np.random.Generator
) -> tuple[Array, float]:
    """C-shaped rings, open at the back, which fade in small bronchi."""
    wobble = waves(vertices, 22 * MM, rng)[:, 0] * rng.uniform(0.03, 0.25)
    # About two rings to the centimetre in the trachea, and more further down.
    count = travelled * (1 + travelled / (700 * MM)) / (rng.uniform(3.8, 6.5) * MM)
    wave = 0.5 + 0.5 * np.cos(2 * np.pi * (count + wobble))
    front = np.clip((inward @ POSTERIOR + rng.uniform(0.7, 1.4)) / 0.35, 0, 1)
    wide = np.clip(radius / (rng.uniform(2, 5) * MM), 0, 1) ** 2
    # Phantoms and swollen airways show no rings, so their absence must say nothing of size.
    shown = rng.random() < 0.5
    return wave ** rng.uniform(0.6, 1.8) * front * wide * shown, rng.uniform(0.05, 0.7) * MM


def _folds(
    vertices: Array, inward: Array, travelled: Array, trachea: float, rng: np.random.Generator
) -> Array:
    """The share of the radius lost to folds of a slack wall, across it and along it."""
    size = trachea * rng.uniform(0.45, 1.1)
    wobble, height = waves(vertices, 2 * trachea, rng, 2).T
    ridge = (0.5 + 0.5 * np.cos(2 * np.pi * (travelled / size + 0.2 * wobble))) ** rng.uniform(2, 6)
    across = ridge * (0.6 + 0.4 * height).clip(0, 1.3) * rng.uniform(0.05, 0.3)
    return across + np.abs(waves(inward, rng.uniform(0.8, 2), rng)[:, 0]) * rng.uniform(0, 0.08)


def _site(routes: list[Array], rng: np.random.Generator) -> Array:
    route = routes[rng.integers(len(routes))]
    return route[int(len(route) * rng.uniform(0.1, 0.85))]


def _stenosis(
    vertices: Array, inward: Array, radius: Array, site: Array, rng: np.random.Generator
) -> Array:
    """The share of the radius that each vertex loses, all round or from one side."""
    distance = length(vertices - site)
    along_squared = np.maximum(distance**2 - radius**2, 0)
    profile = np.exp(-along_squared / (rng.uniform(3, 12) * MM) ** 2)
    lopsided = 1 - rng.random() * (0.5 + 0.5 * inward @ normalized(rng.normal(size=3)))
    return profile * lopsided * rng.uniform(0.2, 0.6)


def grow_tumour(vertices: Array, site: Array, rng: np.random.Generator) -> Tumour:
    """A lobed mass that grows from the wall beside `site`."""
    distance = length(vertices - site)
    root = vertices[rng.choice(np.flatnonzero(distance < 1.3 * distance.min()))]
    size = float(length(root - site)) * rng.uniform(0.3, 0.9)
    ball = trimesh.creation.icosphere(4)
    lobes = waves(ball.vertices, 2.0, rng) * rng.uniform(0.03, 0.13)
    nodules = np.abs(waves(ball.vertices, rng.uniform(0.5, 1), rng)) * rng.uniform(0, 0.07)
    shape = ball.vertices * (1 + lobes + nodules) * rng.uniform(0.8, 1.2, 3) * size
    centre = root + normalized(site - root) * size * rng.uniform(-0.4, 0.6)
    surface = trimesh.Trimesh(shape + centre, ball.faces, process=False)
    return Tumour(surface, centre, float(length(shape).max()))
