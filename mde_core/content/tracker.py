"""Keeps the content area steady from frame to frame."""

from mde_core.arrays import Array
from mde_core.content.area import ContentArea
from mde_core.content.fit import MAX_SPILL, fit_area
from mde_core.content.survey import NOISE, Survey, border_still_shown, survey


class AreaTracker:
    """Finds the area on the first frame, and keeps it until a frame contradicts it."""

    def __init__(self) -> None:
        self._shape: tuple[int, ...] = ()
        self._area: ContentArea | None = None

    def update(self, rgb: Array, usable: Array | None = None) -> ContentArea | None:
        """The area in force, or None for a frame with no picture."""
        seen = survey(rgb, usable)
        if seen is None:
            return None
        if self._area is None or rgb.shape != self._shape:
            self._shape, self._area = rgb.shape, fit_area(seen)
        else:
            self._area = _revised(self._area, rgb, seen)
        return self._area


def _revised(area: ContentArea, rgb: Array, seen: Survey) -> ContentArea:
    if seen.spill(area) >= MAX_SPILL:
        # A pop-up beside the picture is lit too, but leaves most of the border standing.
        fresh = fit_area(seen)
        return area if border_still_shown(rgb, area, seen) - seen.support(fresh) > NOISE else fresh
    support = seen.support(area, slack=1.5)
    if len(seen.edges) - support <= NOISE:
        return area
    fresh = fit_area(seen)
    return fresh if seen.support(fresh) - support > NOISE else area
