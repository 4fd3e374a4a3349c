"""Corrects a frame's estimated ranges by a smooth field, so that they fit other evidence.

The evidence is the frame's shading, and the CT's wall where the scope is localized. Gauss-Newton
solves for the field together with each term's own unknowns, under Gaussian priors.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple, Protocol

import numpy as np

from mde_core.evaluation.consistency.surface import FEWEST_PIXELS, SIDE, Surface
from mde_core.utils.arrays import Array

ITERATIONS = 3
# The field's parts, with their deviations in log range: grids of bumps over the picture, bumps
# over the log range about its median, and a stretch of the whole relief.
PLACE_BUMPS = {4: 0.04, 7: 0.03}
LEVELS, LEVEL_WIDTH, LEVEL_DEVIATION = np.linspace(-1, 2, 7, dtype=np.float32), 0.5, 0.025
RELIEF_DEVIATION = 0.025
NUISANCE_BUMPS = 5
FREE = 30.0  # The deviation of an unknown that has no prior.


class Linearised(NamedTuple):
    """A term's N residuals, with their weights and their derivatives."""

    residuals: Array
    weights: Array
    by_field: Array  # N x K, for the field's coefficients.
    by_own: Array  # N x M, for the term's own unknowns.


class Term(Protocol):
    """Evidence on one frame's ranges."""

    deviations: Array  # Of the priors on its own unknowns.

    def linearised(self, log_range: Array, basis: Array, own: Array) -> Linearised:
        """`log_range` is `SIDE` x `SIDE`, and `basis` has the field's K parts on a third axis."""


def correction(surface: Surface, terms: Sequence[Term]) -> Array:
    """Return what to add to the surface's log ranges. It leaves their median where it is."""
    if len(surface.pixels) < FEWEST_PIXELS or not terms:
        return np.zeros_like(surface.log_range)
    basis = _basis(surface)
    size = basis.shape[-1]
    precision = np.concatenate([np.ones(size), *(term.deviations**-2 for term in terms)])
    state, field = np.zeros(len(precision)), np.zeros_like(surface.log_range)
    for _ in range(ITERATIONS):
        hessian, gradient, start = np.diag(precision), precision * state, size
        for term in terms:
            own = np.arange(start, start := start + len(term.deviations))
            found = term.linearised(surface.log_range + field, basis, state[own])
            jacobian = np.hstack([found.by_field, found.by_own]).astype(np.float32)
            weighted, unknowns = jacobian.T * found.weights.astype(np.float32), np.r_[:size, own]
            hessian[np.ix_(unknowns, unknowns)] += weighted @ jacobian
            gradient[unknowns] += weighted @ found.residuals.astype(np.float32)
        state -= np.linalg.solve(hessian, gradient)
        field = basis @ state[:size].astype(np.float32)
    before, after = (np.median(surface.at(surface.log_range + each)) for each in (0, field))
    return np.asarray(field - (after - before))


def nuisance(surface: Surface, deviation: float) -> tuple[Array, Array]:
    """Return an offset and smooth errors for a term, as N x M, and their M deviations."""
    smooth = surface.at(_bumps(NUISANCE_BUMPS))
    fields = np.column_stack([np.ones(len(smooth), np.float32), smooth])
    return fields, np.r_[FREE, np.full(smooth.shape[1], deviation)]


def cauchy_weights(residuals: Array, width: float, independent: float) -> Array:
    """Return robust weights, under which all the residuals count as `independent` ones."""
    return np.asarray(independent / len(residuals) / (width**2 + residuals**2))


@lru_cache
def _bumps(count: int) -> Array:
    """Return a grid of Gaussians as `SIDE` x `SIDE` x count². Their squares sum to 1."""
    apart = np.linspace(0, count - 1, SIDE)[:, None] - np.arange(count)
    profile = np.exp(-0.5 * (apart / 0.8) ** 2)
    profile /= np.linalg.norm(profile, axis=1, keepdims=True)
    return np.einsum("ya,xb->yxab", profile, profile).reshape(SIDE, SIDE, -1).astype(np.float32)


def _basis(surface: Surface) -> Array:
    """Return the field's parts, each times its deviation."""
    relief = (surface.log_range - np.median(surface.at(surface.log_range)))[..., None]
    levels = np.exp(-0.5 * ((relief - LEVELS) / LEVEL_WIDTH) ** 2)
    places = [_bumps(count) * deviation for count, deviation in PLACE_BUMPS.items()]
    return np.concatenate([*places, LEVEL_DEVIATION * levels, RELIEF_DEVIATION * relief], axis=-1)
