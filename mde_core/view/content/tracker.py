"""Keeps the content area steady from frame to frame."""

import cv2
import numpy as np

from mde_core.utils.arrays import Array
from mde_core.view.content.area import ContentArea
from mde_core.view.content.border_scan import (
    NOISE,
    BorderScan,
    border_still_shown,
    coarse_grid,
    enlarged,
    scan_border,
)
from mde_core.view.content.fit import fit_area
from mde_core.view.content.occlusions import RIM_REACH, VIDEO_BLACK, OcclusionTracker
from mde_core.view.content.surround import SQUARE, TOLERANCE, colour_distance

SCAN_PERIOD = 25  # In frames, while nothing happens at the border.
# In 8-bit levels: the surround since the last scan, and the picture's rim since the last frame.
SURROUND_CHANGE, RIM_CHANGE = 10, 20
# Shares of the rim's pixels. Motion changes some of them too, but seldom to black.
CHANGED_SHARE, CHANGED_RIM = 0.04, 0.25


class AreaTracker:
    """Finds the area on the first frame, and keeps it until a frame contradicts it."""

    def __init__(self) -> None:
        self._shape: tuple[int, ...] = ()
        self._frames_to_skip = 0
        self._scanned = self._previous = self._beside = np.empty(0, np.uint8)
        self.occlusions: OcclusionTracker | None = None

    def update(self, rgb: Array, usable: Array | None = None) -> ContentArea | None:
        """The area in force, or None for a frame with no picture."""
        known = self.occlusions if rgb.shape == self._shape else None
        if known and self._frames_to_skip:
            coarse = coarse_grid(rgb, known.cell)
            if self._is_border_quiet(known, coarse) and known.is_unchanged(rgb, coarse):
                self._frames_to_skip, self._previous = self._frames_to_skip - 1, coarse
                known.follow_text(rgb, coarse)
                return known.area
        self._frames_to_skip = 0
        if (scan := scan_border(rgb, usable)) is None:
            return None
        now = _tracked_occlusions(known, rgb, scan, scan)
        if now.insets:
            # An inset that juts out of the picture has bent the outline.
            free = ~enlarged(np.max(now.insets, axis=0), now.cell, *rgb.shape[:2])
            if without := scan_border(rgb, free if usable is None else free & usable):
                now = _tracked_occlusions(known, rgb, scan, without)
        now.follow_text(rgb, scan.coarse)
        self._frames_to_skip = (SCAN_PERIOD - 1) * (now is known)
        self.occlusions, self._shape = now, rgb.shape
        self._scanned = self._previous = scan.coarse
        surround = cv2.copyTo(scan.coarse, now.outside.view(np.uint8))
        self._beside = cv2.dilate(surround, SQUARE, iterations=RIM_REACH)
        return now.area

    def _is_border_quiet(self, known: OcclusionTracker, coarse: Array) -> bool:
        """A border that moves changes the surround, or turns the rim into surround."""
        outside = (colour_distance(coarse, self._scanned) > SURROUND_CHANGE) & known.outside
        change = colour_distance(coarse, self._previous) * known.rim
        rim = change > RIM_CHANGE
        is_blank = cv2.cvtColor(coarse, cv2.COLOR_RGB2GRAY) <= VIDEO_BLACK
        if known.hidden is not None:
            is_blank |= known.hidden.view(bool)
        lost = (change > SURROUND_CHANGE) & (colour_distance(coarse, self._beside) <= TOLERANCE)
        changed = np.count_nonzero(outside | lost | rim & is_blank) / CHANGED_SHARE
        # Where the picture reaches the frame's edge, a new surround may have any colour.
        changed = max(changed, np.count_nonzero(rim & known.open_rim) / CHANGED_RIM)
        return bool(changed < np.count_nonzero(known.rim))


def _tracked_occlusions(
    known: OcclusionTracker | None, rgb: Array, scan: BorderScan, outline: BorderScan
) -> OcclusionTracker:
    """The area that `outline` shows, with what hides parts of it."""
    area = _revised(known.area, rgb, outline) if known else fit_area(outline)
    if not (known and known.area is area and known.cell == scan.cell):
        known = OcclusionTracker(area, scan)
    known.update(rgb, scan)
    return known


def _revised(area: ContentArea, rgb: Array, scan: BorderScan) -> ContentArea:
    if not scan.allows(area):
        # A pop-up beside the picture is lit too, but leaves most of the border standing.
        fresh = fit_area(scan)
        return area if border_still_shown(rgb, area, scan) - scan.support(fresh) > NOISE else fresh
    support = scan.support(area, slack=1.5)
    if len(scan.edges) - support <= NOISE:
        return area
    fresh = fit_area(scan)
    return fresh if scan.support(fresh) - support > NOISE else area
