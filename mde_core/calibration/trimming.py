"""Leaves out misread corners and boards, since one of them bends the whole lens."""

from dataclasses import dataclass

from mde_core.calibration.boards import Sighting
from mde_core.calibration.fit import FORMS, Fit, fit_lens
from mde_core.camera import Camera

ROUGH_FORMS = FORMS[:2]
OUTLIER, NEVER_AN_OUTLIER = 6.0, 0.5  # Times the usual miss, and pixels.
LEAST_KEPT, FEWEST_TO_FIT = 0.6, 3  # The share of a view's corners, and views.


@dataclass(frozen=True)
class Trimmed:
    fit: Fit
    views: list[Sighting]
    misfits: list[Sighting]  # The views that were left out, whole.


def trim(views: list[Sighting], starts: list[Camera]) -> Trimmed | None:
    """The worst go first, and the lens is fitted again. None if no lens fits at all."""
    kept = {view: view for view in views}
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
