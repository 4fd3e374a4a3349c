"""Leaves out misread corners and boards, since one of them bends the whole lens."""

from dataclasses import dataclass

from mde_core.calibration.boards import BoardView
from mde_core.calibration.fit import LENS_MODELS, LensFit, fit_lens
from mde_core.geometry.camera import Camera

ROUGH_MODELS = LENS_MODELS[:2]
OUTLIER, NEVER_AN_OUTLIER = 6.0, 0.5  # Times the median residual, and pixels.
LEAST_KEPT, FEWEST_TO_FIT = 0.6, 3  # The share of corners or of views, and a count of views.
CLOSE = 0.003  # An error, as a share of the frame's height.


@dataclass(frozen=True)
class Inliers:
    fit: LensFit
    views: list[BoardView]
    outliers: list[BoardView]  # The views that were left out, whole.


def reject_outliers(views: list[BoardView], starts: list[Camera]) -> Inliers | None:
    """LensFit a lens without the outliers. Return None if no lens fits at all."""
    inliers = _worst_first(views, views, starts)
    if inliers is None or not _is_close(inliers.fit):
        steady = _one_by_one(views, starts[0])
        if len(steady) >= LEAST_KEPT * len(views):
            return _worst_first(views, steady, starts) or inliers
    return inliers


def _is_close(fit: LensFit) -> bool:
    return fit.error <= CLOSE * fit.camera.height


def _one_by_one(views: list[BoardView], start: Camera) -> list[BoardView]:
    """The views that OpenCV's fisheye fit can take. One steep view in a wide lens can derail it."""
    taken: list[BoardView] = []
    for view in views:
        if (fit := fit_lens([*taken, view], ROUGH_MODELS[0], start)) and _is_close(fit):
            taken.append(view)
    return taken


def _worst_first(
    views: list[BoardView], tried: list[BoardView], starts: list[Camera]
) -> Inliers | None:
    """Leave out the worst corners of the `tried` views, and fit the lens again."""
    kept = {view: view for view in tried}
    while len(kept) >= FEWEST_TO_FIT:
        left = list(kept.values())
        fits = [fit_lens(left, model, start) for start in starts for model in ROUGH_MODELS]
        if (
            best := min(filter(None, fits), key=lambda fit: fit.median_residual, default=None)
        ) is None:
            return None
        worst = max(residuals.max() for residuals in best.residuals)
        starts, limit = (
            [best.camera],
            max(OUTLIER * best.median_residual, NEVER_AN_OUTLIER, worst / 2),
        )
        if worst <= limit:
            return Inliers(best, left, [view for view in views if view not in kept])
        kept = {
            whole: rest
            for (whole, view), residuals in zip(kept.items(), best.residuals, strict=True)
            if (rest := view.subset(residuals <= limit))
            and len(rest.pixels) >= LEAST_KEPT * len(whole.pixels)
        }
    return None
