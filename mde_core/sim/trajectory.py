"""Camera poses along an airway's medial axis, with offset and tilt."""

import numpy as np
from scipy.spatial.transform import Rotation

from mde_core.geometry.trajectory import Trajectory
from mde_core.sim.airway import Airway
from mde_core.sim.noise import waves
from mde_core.sim.routes import ROUTE_STEP
from mde_core.sim.simulation import SCOPE_RADIUS
from mde_core.utils.arrays import Array, length, normalized
from mde_core.utils.errors import InputError
from mde_core.utils.units import MM

FRAME_RATE = 30.0
LENS_TO_WALL = 1.2 * MM


def fly_through(airway: Airway, count: int, rng: np.random.Generator) -> Trajectory:
    """A smooth video at 15 mm/s: down a route as far as the scope fits, back, and down another."""
    legs: list[Array] = []
    stretches = [
        stretch for route in airway.routes if len(stretch := _passable_stretch(airway, route)) > 1
    ]
    if not stretches:
        raise InputError("no stretch of the airway is wide enough for a scope; give --poses")
    longest = max(stretches, key=len)
    stretches = [each for each in stretches if length(each[0, 0] - longest[0, 0]) < MM]
    while sum(map(len, legs)) < count + len(longest):
        stretch = stretches[rng.integers(len(stretches))]
        legs += [stretch, stretch[::-1]]
    # A short video skips the top of the trachea, so that it reaches the forks.
    start = max(len(legs[0]) - count, 0)
    centres, targets = np.moveaxis(np.concatenate(legs)[start : start + count], 1, 0)
    return swaying(airway, centres, targets, rng)


def swaying(
    airway: Airway,
    centres: Array,
    targets: Array,
    rng: np.random.Generator,
    roll: float = 0.3,
    jolt: Array | float = 0.0,
) -> Trajectory:
    """A hand-held video near N x 3 `centres`, looking at `targets`, from any roll.

    `roll` is how far it then wanders, and `jolt` is added to pitch and yaw. Both are radians.
    """
    sway = waves(np.arange(len(centres))[:, None] / FRAME_RATE, 4.0, rng, 6)
    rolls = rng.uniform(0, 2 * np.pi) + roll * sway[:, 5]
    turns = np.column_stack([np.radians(7) * sway[:, 3:5] + jolt, rolls])
    return _camera_poses(airway, centres, targets, np.tanh(0.3 * sway[:, :3]) / np.sqrt(3), turns)


def scatter(
    airway: Airway, count: int, rng: np.random.Generator, scope_radius: float = SCOPE_RADIUS
) -> Trajectory:
    """Unrelated views from all over the tree, for training."""
    stations = np.concatenate(
        [_stations(route, rng.uniform(6, 22, len(route)) * MM) for route in airway.routes]
    )
    free = airway.clearance(stations[:, 0])
    stations, free = stations[free >= scope_radius], free[free >= scope_radius]
    if len(stations) == 0:
        raise InputError("no place in the airway is wide enough for a scope; give --poses")
    # Every route passes the trachea, but a procedure spends most of its time beyond it.
    _, cell, passes = np.unique(
        np.floor(stations[:, 0] / (4 * MM)), axis=0, return_inverse=True, return_counts=True
    )
    weights = np.minimum(free / (1.3 * scope_radius), 1) / passes[cell.ravel()] ** 0.35
    # Procedures linger at a tumour.
    for tumour in airway.tumours:
        weights[length(stations[:, 1] - tumour.centre) < tumour.reach + 10 * MM] *= 1.5
    chosen = stations[rng.choice(len(stations), count, p=weights / weights.sum())]
    offsets = normalized(rng.normal(size=(count, 3))) * rng.uniform(0, 0.85, (count, 1))
    tilt = rng.normal(size=(count, 2)) * np.radians(
        rng.choice([7, 14, 26], (count, 1), p=[0.4, 0.48, 0.12])
    )
    turns = np.column_stack([tilt, rng.uniform(0, 2 * np.pi, count)])
    return _camera_poses(airway, chosen[:, 0], chosen[:, 1], offsets, turns)


def _stations(route: Array, look_ahead: Array | float) -> Array:
    """Pairs of a place on the route and the place it looks at, as N x 2 x 3."""
    index = np.arange(len(route))
    ahead = np.minimum(index + np.rint(look_ahead / ROUTE_STEP).astype(int), len(route) - 1)
    return np.stack([route, route[ahead]], axis=1)[: -int(4 * MM / ROUTE_STEP)]


def _passable_stretch(airway: Airway, route: Array) -> Array:
    """The longest run of stations where the scope fits."""
    stations = _stations(route, 14 * MM)
    blocked = np.flatnonzero(airway.clearance(stations[:, 0]) < SCOPE_RADIUS)
    return max((run[1:] for run in np.split(stations, blocked)), key=len)


def _camera_poses(
    airway: Airway, centres: Array, targets: Array, offsets: Array, turns: Array
) -> Trajectory:
    """Place cameras near N x 3 `centres`, looking at `targets`.

    `offsets` are shares of the free space, and `turns` are pitch, yaw and roll in radians.
    """
    positions = centres + offsets * (airway.clearance(centres) - LENS_TO_WALL)[:, None]
    forward = normalized(targets - centres)
    # Carrying `right` from each pose to the next keeps a video from spinning.
    right = np.empty_like(forward)
    carried = np.array([0.6, 0.64, 0.48])
    for index, heading in enumerate(forward):
        right[index] = carried = normalized(carried - heading * (carried @ heading))
    upright = Rotation.from_matrix(np.stack([right, np.cross(forward, right), forward], axis=-1))
    rotations = upright * Rotation.from_euler("XYZ", turns)
    return Trajectory(np.arange(len(centres)) / FRAME_RATE, positions, rotations.as_quat())
