"""Leaves out misread corners and boards, since one of them bends the whole lens."""

from dataclasses import dataclass

from mde_core.calibration.boards import Sighting
from mde_core.calibration.fit import FORMS, Fit, fit_lens
from mde_core.geometry.camera import Camera

ROUGH_FORMS = FORMS[:2]
OUTLIER, NEVER_AN_OUTLIER = 6.0, 0.5  # Times the usual miss, and pixels.
LEAST_KEPT, FEWEST_TO_FIT = 0.6, 3  # The share of corners or of views, and a count of views.
CLOSE = 0.003  # An error, as a share of the frame's height.


@dataclass(frozen=True)
class Trimmed:
    fit: Fit
    views: list[Sighting]
    misfits: list[Sighting]  # The views that were left out, whole.


def trim(views: list[Sighting], starts: list[Camera]) -> Trimmed | None:
    """None if no lens fits at all."""
    trimmed = _worst_first(views, views, starts)
    if trimmed is None or not _is_close(trimmed.fit):
        steady = _one_by_one(views, starts[0])
        if len(steady) >= LEAST_KEPT * len(views):
            return _worst_first(views, steady, starts) or trimmed
    return trimmed


def _is_close(fit: Fit) -> bool:
    return fit.error <= CLOSE * fit.camera.height


def _one_by_one(views: list[Sighting], start: Camera) -> list[Sighting]:
    """The views that OpenCV's fisheye fit can take. One steep view in a wide lens can derail it."""
    taken: list[Sighting] = []
    for view in views:
        if (fit := fit_lens([*taken, view], ROUGH_FORMS[0], start)) and _is_close(fit):
            taken.append(view)
    return taken


def _worst_first(
    views: list[Sighting], tried: list[Sighting], starts: list[Camera]
) -> Trimmed | None:
    """Leaves out the worst corners of the `tried` views, and fits the lens again."""
    kept = {view: view for view in tried}
    while len(kept) >= FEWEST_TO_FIT:
        left = list(kept.values())
        fits = [fit_lens(left, form, start) for start in starts for form in ROUGH_FORMS]
        if (best := min(filter(None, fits), key=lambda fit: fit.usual_miss, default=None)) is None:
            return None
        worst = max(misses.max() for misses in best.misses)
        starts, limit = [best.camera], max(OUTLIER * best.usual_miss, NEVER_AN_OUTLIER, worst / 2)
        if worst <= limit:
            return Trimmed(best, left, [view for view in views if view not in kept])
        kept = {
            whole: rest
            for (whole, view), misses in zip(kept.items(), best.misses, strict=True)
            if (rest := view.keeping(misses <= limit))
            and len(rest.pixels) >= LEAST_KEPT * len(whole.pixels)
        }
    return None
