"""Chooses the lens model, and refuses a calibration that the views do not pin down."""

from dataclasses import dataclass, replace

import numpy as np

from mde_core.calibration import standard_error
from mde_core.calibration.boards import Sighting
from mde_core.calibration.fit import FORMS, Family, Fit, fit_lens
from mde_core.calibration.outliers import trim
from mde_core.calibration.views import Footage
from mde_core.geometry.camera import Camera, FieldOfView
from mde_core.geometry.warp import bounding_box
from mde_core.utils.arrays import Array
from mde_core.utils.errors import CalibrationError

STARTING_DEGREES = (100, 60, 140)
FEWEST_VIEWS = 8
ZOOM = 0.03  # The least change of focal length that counts as one.
WORTH_MORE_TERMS = 1.05  # A ratio of errors.
LARGEST_ERROR = 0.004  # Of the picture's shorter side.
LARGEST_DOUBT = 0.02


@dataclass(frozen=True)
class Result:
    camera: Camera
    views: int
    error: float  # At the corners, in pixels.
    doubt: float  # In the rays, as a share of the picture's angle off axis.


def calibrate(footage: Footage, family: Family | None = None) -> Result:
    _require_enough(footage.views, footage)
    trimmed = trim(footage.views, _starts(footage.picture))
    views = trimmed.views if trimmed else []
    _require_enough(views, footage)
    assert trimmed is not None
    forms = [form for form in FORMS if family in (None, form.family)]
    fits = [fit for form in forms if (fit := fit_lens(views, form, trimmed.fit.camera))]
    least = min((fit.error for fit in fits), default=np.inf)
    if least > max(0.5, LARGEST_ERROR * min(bounding_box(footage.picture)[2:])):
        other = "leave out --lens, " * bool(family)
        raise CalibrationError(
            f"no lens fits: the corners are {least:.1f} px off; {other}keep the board flat and "
            "the zoom fixed, and move slowly. A ChArUco board must not be mirrored"
        )
    fit = next(fit for fit in fits if fit.error <= WORTH_MORE_TERMS * least)
    _require_one_zoom(fit, trimmed.misfits)
    camera = replace(fit.camera, border=footage.border)
    return Result(camera, len(views), fit.error, _bounded_doubt(fit, views, footage.picture))


def _bounded_doubt(fit: Fit, views: list[Sighting], picture: Array) -> float:
    loose, bent = (
        standard_error.from_the_views(fit, views, picture),
        standard_error.from_the_board(fit, views, picture),
    )
    causes = {
        f"the views leave the lens in doubt by {loose:.0%}; tilt the board by 20 to 45 degrees "
        "each way, bring it to every edge of the picture, and keep the zoom fixed": loose,
        f"the lens moves by {bent:.0%} if the board is bowed or its squares are not square; print "
        "it unscaled, glue it to glass, and move slowly": bent,
    }
    if found := [cause for cause, size in causes.items() if not size <= LARGEST_DOUBT]:
        raise CalibrationError(". Also, ".join(found))
    return max(loose, bent)


def _require_one_zoom(fit: Fit, misfits: list[Sighting]) -> None:
    if (other := trim(misfits, [fit.camera])) is None:
        return
    ratio = other.fit.camera.fx / fit.camera.fx
    if other.fit.error < 2 * fit.error and abs(ratio - 1) > ZOOM:
        raise CalibrationError(
            f"{len(other.views)} views have {ratio:.2f} times the focal length; keep the zoom fixed"
        )


def _require_enough(views: list[Sighting], footage: Footage) -> None:
    if not footage.views:
        raise CalibrationError(
            f"no checkerboard or ChArUco board in {footage.searched} frames; it must be in focus, "
            "with at least 5 x 4 squares in view"
        )
    if len(views) < FEWEST_VIEWS:
        raise CalibrationError(
            f"only {len(views)} distinct views of the board are usable, and {FEWEST_VIEWS} are "
            "needed; move and tilt it slowly, with at least 5 x 4 squares in view"
        )


def _starts(picture: Array) -> list[Camera]:
    x, y, width, height = bounding_box(picture)
    (rows, columns), centre = picture.shape, (x + width / 2, y + height / 2)
    return [FieldOfView(each).camera(columns, rows, centre, width) for each in STARTING_DEGREES]
