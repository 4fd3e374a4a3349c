"""Chooses the lens model, and refuses a calibration that the views do not pin down.

A small error at the corners proves little: a board that always faces the lens fits any focal
length, and one that stays in the middle fits any rim.
"""

from dataclasses import dataclass, replace

import numpy as np

from mde_core.arrays import Array, length
from mde_core.calibration.boards import Sighting
from mde_core.calibration.fit import Family, Fit, Form, fit_lens
from mde_core.calibration.footage import Footage
from mde_core.camera import Camera, FieldOfView
from mde_core.errors import CalibrationError
from mde_core.warp import bounding_box

# The simplest first.
FORMS = (Form("fisheye", 2), Form("fisheye", 4), Form("pinhole", 2), Form("pinhole", 3))
STARTING_DEGREES = (100, 60, 140)
FEWEST_VIEWS, FOLDS = 8, 4
OUTLIER, WORTH_MORE_TERMS = 3.0, 1.05  # Ratios of errors.
LARGEST_ERROR = 0.004  # Of the picture's shorter side.
LARGEST_DOUBT = 0.02
HELD_SHARE = 0.9  # Of the picture. Its farthest corners are out of any board's reach.


@dataclass(frozen=True)
class Result:
    camera: Camera
    views: int
    error: float  # At the corners, in pixels.
    doubt: float  # In the rays, as a share of the picture's angle off axis.


def calibrate(footage: Footage, family: Family | None = None) -> Result:
    _require_enough(footage.views, footage)
    views, start = _without_outliers(footage)
    _require_enough(views, footage)
    forms = [form for form in FORMS if family in (None, form.family)]
    fits = [fit for form in forms if (fit := fit_lens(views, form, start))]
    least = min((fit.error for fit in fits), default=np.inf)
    if least > max(0.5, LARGEST_ERROR * min(bounding_box(footage.picture)[2:])):
        other = "leave out --lens, " * bool(family)
        raise CalibrationError(
            f"no lens fits: the corners are {least:.1f} px off; {other}keep the board flat and "
            "the zoom fixed, and move slowly"
        )
    good = [fit for fit in fits if fit.error <= WORTH_MORE_TERMS * least]
    doubt = _doubt(good[0], views, footage.picture)
    if doubt > LARGEST_DOUBT:
        raise CalibrationError(
            f"the views leave the lens in doubt by {doubt:.0%}; tilt the board by 20 to 45 "
            "degrees each way, and bring it to every edge of the picture"
        )
    return Result(good[0].camera, len(views), good[0].error, doubt)


def _require_enough(views: list[Sighting], footage: Footage) -> None:
    if not footage.found:
        raise CalibrationError(
            f"no checkerboard or ChArUco board in {footage.searched} frames; it must be in focus, "
            "with at least 5 x 4 squares in view"
        )
    if len(views) < FEWEST_VIEWS:
        raise CalibrationError(
            f"only {len(views)} distinct views of the board are usable, and {FEWEST_VIEWS} are "
            "needed; move and tilt it slowly, with at least 5 x 4 squares in view"
        )


def _without_outliers(footage: Footage) -> tuple[list[Sighting], Camera]:
    """One misread board bends the whole lens, so the worst go first."""
    x, y, width, height = bounding_box(footage.picture)
    (rows, columns), centre = footage.picture.shape, (x + width / 2, y + height / 2)
    starts = [
        FieldOfView(degrees).camera(columns, rows, centre, width) for degrees in STARTING_DEGREES
    ]
    views = footage.views
    while len(views) >= FEWEST_VIEWS:
        rough = (FORMS[0], FORMS[2])
        fits = [fit for start in starts for form in rough if (fit := fit_lens(views, form, start))]
        if not fits:
            break
        best = min(fits, key=lambda fit: float(np.median(fit.errors)))
        starts, limit = [best.camera], max(OUTLIER * np.median(best.errors), best.errors.max() / 2)
        if best.errors.max() <= limit:
            break
        views = [view for view, error in zip(views, best.errors, strict=True) if error <= limit]
    return views, starts[0]


def _doubt(fit: Fit, views: list[Sighting], picture: Array) -> float:
    """The rays' standard error by the jackknife, over their angle off axis."""
    step = max(1, min(picture.shape) // 48)
    pixels = np.argwhere(picture[::step, ::step])[:, ::-1] * float(step)
    camera, squares = fit.camera, np.zeros(len(pixels))
    richest = max((form for form in FORMS if form.family == fit.form.family), key=lambda f: f.terms)
    for fold in range(FOLDS):
        # Where the views leave the focal length open, a fit stays where it starts.
        factor = 1.1 if fold % 2 else 0.9
        start = replace(camera, fx=factor * camera.fx, fy=factor * camera.fy)
        rest = [view for index, view in enumerate(views) if index % FOLDS != fold]
        other = fit_lens(rest, richest, start)
        gaps = length(
            (other.camera if other else start).unproject(pixels) - camera.unproject(pixels)
        )
        squares += np.square(np.nan_to_num(gaps, nan=1))
    angles = np.arccos(np.nan_to_num(camera.unproject(pixels)[:, 2]))
    error, angle = np.quantile([np.sqrt(squares * (FOLDS - 1) / FOLDS), angles], HELD_SHARE, axis=1)
    return float(error / angle)
