"""The patient on the table: narrower than the CT, bent, and with a tumour that it lacks."""

from dataclasses import replace

import numpy as np
import trimesh
from scipy import ndimage
from scipy.spatial.transform import Rotation

from mde_core.anatomy.tree import AirwayTree
from mde_core.geometry.trajectory import Trajectory
from mde_core.sim.airway import Airway
from mde_core.sim.noise import waves
from mde_core.sim.trajectory import LENS_TO_WALL
from mde_core.sim.variation import grow_tumour
from mde_core.utils.arrays import Array, length, normalized
from mde_core.utils.units import MM

NARROWING, BEND = (0.03, 0.06), (2 * MM, 3 * MM)
BEND_WAVELENGTH = 200 * MM


def narrowed(airway: Airway, tree: AirwayTree, rng: np.random.Generator) -> Airway:
    """The airway with its wall drawn toward the centre line, and its lengths kept."""
    vertices = np.asarray(airway.wall.vertices)
    nearest = tree.nearest(vertices)
    inward = tree.points[nearest] - vertices
    # Twigs that the tree does not enter are left as they are.
    inward *= np.exp(-((length(inward) / (3 * tree.radii[nearest] + 3 * MM)) ** 4))[:, None]
    vertices = vertices + rng.uniform(*NARROWING) * inward
    return Airway(trimesh.Trimesh(vertices, airway.wall.faces, process=False), airway.cartilage)


def with_tumour(airway: Airway, centres: Array, rng: np.random.Generator) -> Airway:
    """Add the largest of a few tumours beside the scope's course that still let it pass."""
    radii = airway.clearance(centres)
    sites = np.flatnonzero(radii >= min(3.5 * MM, radii.max()))
    site = rng.choice(sites[len(sites) // 5 :])
    drawn = [grow_tumour(np.asarray(airway.wall.vertices), centres[site], rng) for _ in range(8)]
    intrusions = np.array(
        [(each.reach + radii - length(centres - each.centre)) / radii for each in drawn]
    ).max(axis=1)
    passable = np.flatnonzero(intrusions < min(1.1, 2 - 3 * LENS_TO_WALL / radii[site]))
    chosen = passable[np.argsort(-intrusions[passable])[:1]]
    return replace(airway, tumours=[drawn[index] for index in chosen])


def steered_clear(airway: Airway, centres: Array) -> Array:
    """A course that swerves smoothly wherever the lens would touch the tumour or the wall."""
    for _ in range(20):
        free = airway.clearance(centres)
        if not (lack := (1.3 * LENS_TO_WALL - free).clip(0)).any():
            break
        probes = centres[:, None] + 0.3 * MM * np.eye(3)
        away = normalized(airway.clearance(probes) - free[:, None])
        centres = centres + ndimage.gaussian_filter1d(away * lack[:, None], 4, axis=0)
    return centres


def bent(airway: Airway, poses: Trajectory, rng: np.random.Generator) -> tuple[Airway, Trajectory]:
    """The airway and the poses in it under one smooth bend, whose RMS size at the poses is BEND."""
    tips = [poses.positions + MM * axis for axis in np.eye(3)]
    meshes = [airway.wall, *(tumour.surface for tumour in airway.tumours)]
    parts = [poses.positions, *tips, *(mesh.vertices for mesh in meshes)]
    points = np.vstack(parts)
    shift = waves(points, BEND_WAVELENGTH, rng, 3)
    # Sized by the whole wall too, since a short course may lie where the field is weak.
    size = max(np.sqrt(np.mean(length(each) ** 2)) for each in (shift[: len(poses)], shift))
    points = points + shift * rng.uniform(*BEND) / size
    positions, *moved = np.split(points, np.cumsum([len(part) for part in parts])[:-1])
    left, _, right = np.linalg.svd(np.stack(moved[:3], axis=-1) - positions[..., None])
    rotations = Rotation.from_matrix(left @ right) * Rotation.from_quat(poses.quaternions)
    wall, *growths = (
        trimesh.Trimesh(vertices, mesh.faces, process=False)
        for vertices, mesh in zip(moved[3:], meshes, strict=True)
    )
    tumours = [
        replace(old, surface=new, centre=old.centre + (new.vertices - old.surface.vertices).mean(0))
        for old, new in zip(airway.tumours, growths, strict=True)
    ]
    poses = replace(poses, positions=positions, quaternions=rotations.as_quat())
    return Airway(wall, airway.cartilage, tumours), poses
