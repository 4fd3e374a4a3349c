"""Where the scope goes in an examination: in and out of one lobe after another."""

from collections.abc import Iterator
from itertools import cycle

import numpy as np
from scipy import ndimage

from mde_core.anatomy.tree import STEP, AirwayTree
from mde_core.sim.noise import waves
from mde_core.sim.trajectory import FRAME_RATE
from mde_core.utils.arrays import Array, interpolated
from mde_core.utils.errors import InputError
from mde_core.utils.units import MM
from mde_core.view.localization import LOBES

SCOPE_RADIUS = 1.8 * MM
USUAL_SPEED, DASHES = 17 * MM, (40 * MM, 66 * MM)  # A second. Sway adds a little.
LOOK_AHEAD = 11 * MM


def plan_course(tree: AirwayTree, frames: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """For each frame, a place on the centre line and the place that the scope looks at."""
    legs: list[Array] = []
    for route, start, end in _legs(tree, rng):
        at = _progress(start, end, rng)
        line = _extended(tree, route)
        steps = np.arange(len(line))
        pair = [interpolated(at + ahead, steps, line) for ahead in (0, LOOK_AHEAD / STEP)]
        legs.append(np.stack(pair, axis=1))
        if sum(map(len, legs)) >= frames:
            break
    stations = np.concatenate(legs)
    centres = ndimage.gaussian_filter1d(stations[:, 0], 2, axis=0, mode="nearest")
    # The tip takes a moment to turn to another branch.
    headings = ndimage.gaussian_filter1d(stations[:, 1] - stations[:, 0], 4, axis=0, mode="nearest")
    return centres[:frames], (centres + headings)[:frames]


def _legs(tree: AirwayTree, rng: np.random.Generator) -> Iterator[tuple[Array, int, int]]:
    """Without end: a route from the root, and the steps on it to move from and to."""
    routes = _routes(tree, rng)
    first_fork = int((tree.generations[routes[0]] == 0).sum())
    at = max(first_fork - round(rng.uniform(35, 70) * MM / STEP), min(5, first_fork // 2))
    for route, following in cycle(zip(routes, routes[1:] + routes[:1], strict=True)):
        deepest = len(route) - 1
        shared = len(np.intersect1d(route, following))
        yield route, at, deepest
        # Back to where the next branch comes into view.
        at = max(min(shared, deepest) - round(rng.uniform(8, 20) * MM / STEP), 0)
        yield route, deepest, at


def _routes(tree: AirwayTree, rng: np.random.Generator) -> list[Array]:
    """A way into each lobe that the scope fits, or into far branches of a tree with no names."""
    wide = tree.radii >= SCOPE_RADIUS
    wide[: np.argmax(wide)] = True  # The root may lie in the larynx.
    fits = tree.summed_from_root(1 * ~wide) == 0
    is_end = np.array([not fits[each].any() for each in tree.children])
    ends = np.flatnonzero(fits & is_end & (tree.distances > 20 * MM))
    if not len(ends):
        raise InputError("no stretch of the airway is wide enough for an examination")
    groups = [group for lobe in LOBES if len(group := ends[tree.names[ends] == lobe])]
    if len(groups) < 2:
        groups = [ends[index : index + 1] for index in range(len(ends))]
    chosen = [rng.choice(groups[index]) for index in rng.permutation(len(groups))]
    routes = [tree.path_to(end) for end in chosen]
    # A blind end is looked at from a little way off.
    return [route if tree.children[route[-1]] else route[:-6] for route in routes]


def _extended(tree: AirwayTree, route: Array) -> Array:
    """A route's points, and more beyond its end to look at."""
    nodes, count = route.tolist(), round(LOOK_AHEAD / STEP)
    while len(nodes) < len(route) + count and tree.children[nodes[-1]]:
        nodes.append(max(tree.children[nodes[-1]], key=tree.radii.__getitem__))
    onward = np.arange(1, count + 1)[:, None] * STEP * tree.directions[nodes[-1]]
    return np.vstack([tree.points[nodes], tree.points[nodes[-1]] + onward])


def _progress(start: int, end: int, rng: np.random.Generator) -> Array:
    """The step of the route in each frame of a leg, which may dash or halt, and ends at rest."""
    span = abs(end - start) * STEP
    seconds = np.arange(int((4 * span / USUAL_SPEED + 4) * FRAME_RATE)) / FRAME_RATE
    speeds = USUAL_SPEED * np.exp(0.3 * waves(seconds[:, None], 3.0, rng)[:, 0])
    for chance, speed, longest in ((0.6, rng.uniform(*DASHES), 0.8), (0.5, 0, 1.5)):
        since = seconds - rng.uniform(0, 0.8) * span / USUAL_SPEED
        if rng.random() < chance:
            speeds[(since > 0) & (since < longest * rng.uniform(0.5, 1))] = speed
    travelled = np.cumsum(speeds) / FRAME_RATE
    rest = np.full(int(rng.uniform(0.3, 1.2) * FRAME_RATE), span)
    return start + np.sign(end - start) * np.concatenate([travelled[travelled < span], rest]) / STEP
