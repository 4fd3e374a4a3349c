"""How far a lens's rays may be off, as a share of the picture's angle off axis.

A small error at the corners proves little: a board that always faces the lens fits any focal
length, one that stays in the middle fits any rim, and a bowed one fits a wrong lens.
"""

from dataclasses import replace

import numpy as np

from mde_core.arrays import Array, length
from mde_core.calibration.bending import refit_bent
from mde_core.calibration.boards import Sighting
from mde_core.calibration.fit import FORMS, Fit, fit_lens
from mde_core.camera import Camera

FOLDS = 4
HELD_SHARE = 0.9  # Of the picture. Its farthest corners are out of any board's reach.
BETTER_THAN_CHANCE = 0.8  # A flat board's error also falls a little when it may bend.


def from_the_views(fit: Fit, views: list[Sighting], picture: Array) -> float:
    """The standard error, by the jackknife."""
    camera, others = fit.camera, []
    richest = [form for form in FORMS if form.family == fit.form.family][-1]
    for fold in range(FOLDS):
        # Where the views leave the focal length open, a fit stays where it starts.
        factor = 1.1 if fold % 2 else 0.9
        start = replace(camera, fx=factor * camera.fx, fy=factor * camera.fy)
        rest = [view for index, view in enumerate(views) if index % FOLDS != fold]
        other = fit_lens(rest, richest, start)
        others.append(other.camera if other else start)
    return _spread(camera, others, picture) * (FOLDS - 1) ** 0.5


def from_the_board(fit: Fit, views: list[Sighting], picture: Array) -> float:
    """What a board that is not flat, or whose squares are not square, has done to the lens."""
    camera, error = refit_bent(fit, views)
    return _spread(fit.camera, [camera], picture) if error < BETTER_THAN_CHANCE * fit.error else 0.0


def _spread(camera: Camera, others: list[Camera], picture: Array) -> float:
    step = max(1, min(picture.shape) // 48)
    pixels = np.argwhere(picture[::step, ::step])[:, ::-1] * float(step)
    rays = camera.unproject(pixels)
    gaps = np.nan_to_num([length(other.unproject(pixels) - rays) for other in others], nan=1)
    errors, angles = np.sqrt(np.square(gaps).mean(axis=0)), np.arccos(np.nan_to_num(rays[:, 2]))
    return float(np.quantile(errors, HELD_SHARE) / np.quantile(angles, HELD_SHARE))
