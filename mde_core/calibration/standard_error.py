"""How far a lens's rays may be off, as a share of the picture's angle off axis.

A small error at the corners proves little: a board that always faces the lens fits any focal
length, one that stays in the middle fits any rim, and a bowed one fits a wrong lens.
"""

from dataclasses import replace

import numpy as np

from mde_core.calibration.board_shape import refit_with_board_shape
from mde_core.calibration.boards import BoardView
from mde_core.calibration.fit import LENS_MODELS, LensFit, LensModel, fit_lens
from mde_core.geometry.camera import Camera
from mde_core.utils.arrays import Array, length

FOLDS = 4
HELD_SHARE = 0.9  # Of the picture. Its farthest corners are out of any board's reach.
BETTER_THAN_CHANCE = 0.8  # A flat board's error also falls a little when it may bend.


def from_view_coverage(fit: LensFit, views: list[BoardView], picture: Array) -> float:
    """Return the standard error that the choice of views leaves, by the jackknife."""
    richest = [model for model in LENS_MODELS if model.family == fit.model.family][-1]
    others = []
    for fold in range(FOLDS):
        rest = [view for index, view in enumerate(views) if index % FOLDS != fold]
        # Where the views leave the focal length open, a fit stays where it starts.
        others.append(_refit(fit, rest, richest, 1.1 if fold % 2 else 0.9))
    return _relative_ray_error(fit.camera, others, picture)


def _refit(fit: LensFit, views: list[BoardView], model: LensModel, factor: float) -> Camera:
    """Refit from a focal length that is off by this factor, or else by less.

    OpenCV's fisheye fit loses its way if its start puts a corner past 90 degrees. A lens that
    does not fit the corners is no alternative to one that does.
    """
    camera = fit.camera
    starts = [replace(camera, fx=k * camera.fx, fy=k * camera.fy) for k in (factor, 1, 1.2)]
    others = (fit_lens(views, model, start) for start in starts)
    converged = (other.camera for other in others if other and other.error < 2 * fit.error)
    return next(converged, starts[0])


def from_board_shape(fit: LensFit, views: list[BoardView], picture: Array) -> float:
    """Return the error from a board that is not flat, or whose squares are not square."""
    camera, error = refit_with_board_shape(fit, views)
    return (
        _relative_ray_error(fit.camera, [camera], picture)
        if error < BETTER_THAN_CHANCE * fit.error
        else 0.0
    )


def _relative_ray_error(camera: Camera, others: list[Camera], picture: Array) -> float:
    """Combine the others' mean difference from the camera with their jackknife standard error."""
    step = max(1, min(picture.shape) // 48)
    pixels = np.argwhere(picture[::step, ::step])[:, ::-1] * float(step)
    rays = camera.unproject(pixels)
    # A lens of 180 degrees shows pixels that never get depth. Those past a fold stay unknown.
    if not camera.lens.folds and (served := np.isfinite(rays[:, 2])).any():
        pixels, rays = pixels[served], rays[served]
    gaps = np.array([other.unproject(pixels) - rays for other in others])
    bias = gaps.mean(axis=0)
    variance = (len(others) - 1) * np.square(length(gaps - bias)).mean(axis=0)
    errors = np.nan_to_num(np.sqrt(length(bias) ** 2 + variance), nan=1)
    angles = np.arccos(np.nan_to_num(rays[:, 2]))
    return float(np.quantile(errors, HELD_SHARE) / np.quantile(angles, HELD_SHARE))
