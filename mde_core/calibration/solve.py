"""Chooses the lens model, and refuses a calibration that the views do not pin down."""

from dataclasses import dataclass, replace

import numpy as np

from mde_core.calibration.boards import BoardView
from mde_core.calibration.fit import LENS_MODELS, Family, LensFit, fit_lens
from mde_core.calibration.outliers import reject_outliers
from mde_core.calibration.standard_error import from_board_shape, from_view_coverage
from mde_core.calibration.views import BoardViews
from mde_core.geometry.camera import Camera, FieldOfView
from mde_core.geometry.warp import bounding_box
from mde_core.utils.arrays import Array
from mde_core.utils.errors import CalibrationError

STARTING_DEGREES = (100, 60, 140)
FEWEST_VIEWS = 8
ZOOM = 0.03  # The least change of focal length that counts as one.
WORTH_MORE_TERMS = 1.05  # A ratio of errors.
LARGEST_ERROR = 0.004  # Of the picture's shorter side.
LARGEST_STANDARD_ERROR = 0.02


@dataclass(frozen=True)
class CalibrationResult:
    """A calibration, and how well the views support it."""

    camera: Camera
    views: int
    error: float  # The RMS reprojection error, in pixels.
    standard_error: float  # Of the rays, as a share of the picture's angle off axis.


def calibrate(found: BoardViews, family: Family | None = None) -> CalibrationResult:
    """LensFit the simplest lens that explains the views, or raise a `CalibrationError`."""
    _require_enough(found.views, found)
    inliers = reject_outliers(found.views, _starts(found.picture))
    views = inliers.views if inliers else []
    _require_enough(views, found)
    assert inliers is not None
    models = [model for model in LENS_MODELS if family in (None, model.family)]
    fits = [fit for model in models if (fit := fit_lens(views, model, inliers.fit.camera))]
    least = min((fit.error for fit in fits), default=np.inf)
    if least > max(0.5, LARGEST_ERROR * min(bounding_box(found.picture)[2:])):
        other = "leave out --lens, " * bool(family)
        raise CalibrationError(
            f"no lens fits: the corners are {least:.1f} px off; {other}keep the board flat and "
            "the zoom fixed, and move slowly. A ChArUco board must not be mirrored"
        )
    fit = next(fit for fit in fits if fit.error <= WORTH_MORE_TERMS * least)
    _require_one_zoom(fit, inliers.outliers)
    camera = replace(fit.camera, border=found.border)
    return CalibrationResult(
        camera, len(views), fit.error, _checked_standard_error(fit, views, found.picture)
    )


def _checked_standard_error(fit: LensFit, views: list[BoardView], picture: Array) -> float:
    loose, bent = (
        from_view_coverage(fit, views, picture),
        from_board_shape(fit, views, picture),
    )
    causes = {
        f"the views leave the lens in doubt by {loose:.0%}; tilt the board by 20 to 45 degrees "
        "each way, bring it to every edge of the picture, and keep the zoom fixed": loose,
        f"the lens moves by {bent:.0%} if the board is bowed or its squares are not square; print "
        "it unscaled, glue it to glass, and move slowly": bent,
    }
    if reasons := [cause for cause, size in causes.items() if not size <= LARGEST_STANDARD_ERROR]:
        raise CalibrationError(". Also, ".join(reasons))
    return max(loose, bent)


def _require_one_zoom(fit: LensFit, outliers: list[BoardView]) -> None:
    if (other := reject_outliers(outliers, [fit.camera])) is None:
        return
    ratio = other.fit.camera.fx / fit.camera.fx
    if other.fit.error < 2 * fit.error and abs(ratio - 1) > ZOOM:
        raise CalibrationError(
            f"{len(other.views)} views have {ratio:.2f} times the focal length; keep the zoom fixed"
        )


def _require_enough(views: list[BoardView], found: BoardViews) -> None:
    if not found.views:
        raise CalibrationError(
            f"no checkerboard or ChArUco board in {found.searched} frames; it must be in focus, "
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
