"""Follows what hides parts of the content area: insets, text, and notches in its border."""

import cv2
import numpy as np

from mde_core.utils.arrays import Array
from mde_core.view.content.area import ContentArea
from mde_core.view.content.border_scan import BRIGHTEST_BLACK, BorderScan
from mde_core.view.content.insets import find_insets
from mde_core.view.content.surround import SQUARE, TOLERANCE, colour_distance, local_contrast
from mde_core.view.content.text import MOVED, TextTracker

SMALLEST_NOTCH, LONGEST_TIP = 0.002, 6  # A share of the picture, and coarse pixels.
LEAST_CONTRAST, STEEPNESS = 14, 0.7
# The share of a notch's outline that is a step: in one frame, and once it has stayed still.
LEAST_SHARP, LEAST_SHARP_IF_STILL = 0.85, 0.4
NEW_VIEW, STILL_VIEWS = 6, 4  # A mean change in 8-bit levels, and how many such prove stillness.
CLIPPED, VIDEO_BLACK, MOST_NOISE = 250, 22, 2.5
LARGEST_INSET = 0.4
RIM_REACH = 4  # From the surround to the far side of the picture's rim, in coarse pixels.
NEW_PIXELS = 0.1  # A find that adds less than this share of itself is the known one again.
SPLIT = "the frame shows several pictures, or a large inset; choose one with crop or mask_file"


class OcclusionTracker:
    """An occlusion stays where it is, so each is kept for as long as frames do not disprove it."""

    def __init__(self, area: ContentArea, scan: BorderScan) -> None:
        self.area, self.cell = area, scan.cell
        rows, columns = np.indices(scan.grey.shape).astype(np.float32) * np.float32(scan.cell)
        clearance = area.clearance(columns, rows) / scan.cell
        self._inside = (clearance > 0).view(np.uint8)
        self._inner = self._tissue = (clearance > 2) & scan.usable
        self._core = (clearance > 3) & (scan.usable > 0)
        self._size = np.count_nonzero(self._inside)
        self._last_view = scan.grey
        self._still_for = np.zeros(scan.grey.shape, int)  # In how many views each pixel was blank.
        self._notches: list[Array] = []
        self.insets: list[Array] = []
        self._text = TextTracker((clearance > 1) & scan.usable, scan.cell, scan.height)
        self._text_view = scan.grey
        # These four are on the scan's coarse grid.
        self.outside, self.rim = clearance < -1, (clearance > 0) & (clearance < 2)
        near = cv2.dilate(self.outside.view(np.uint8), SQUARE, iterations=RIM_REACH)
        self.open_rim = self.rim & (near == 0)  # It has no surround beside it.
        self.hidden: Array | None = None  # The same object for as long as it does not change.
        self.refusal: str | None = None

    def update(self, rgb: Array, scan: BorderScan) -> None:
        blank = self._blank(scan)
        if self._change(scan.grey, self._last_view) > NEW_VIEW:
            self._last_view, self._still_for = scan.grey, self._still_for + 1
        self._still_for *= blank
        kept = [each for each in self._notches if _covered(each, blank) > 0.9]
        self._renew(self._notches, kept, self._find_notches(scan, blank))
        # Black that reaches the border is no part of an inset, but a black label is one.
        count, labels = cv2.connectedComponents(cv2.erode(blank | (self._inner == 0), SQUARE))
        is_tissue = np.bincount(labels[self.rim], minlength=count) == 0
        is_tissue[0] = True
        self._tissue = self._inner & is_tissue.take(labels)
        covered = np.zeros_like(blank)
        for left, top, right, bottom in find_insets(rgb, scan.coarse, self._tissue, self.cell):
            cv2.rectangle(covered, (left, top), (right, bottom), 1, cv2.FILLED)
        is_split = np.count_nonzero(covered & self._tissue) > LARGEST_INSET * self._tissue.sum()
        self.refusal = SPLIT if is_split else None
        kept = [each for each in self.insets if _has_outline(each, scan.coarse, self._inner)]
        self._renew(self.insets, kept, [] if is_split else _regions(covered, 1))

    def is_unchanged(self, rgb: Array, coarse: Array) -> bool:
        """Whether a frame shows the known insets and no other, at a fraction of `update`'s cost."""
        free = self._tissue if self.hidden is None else self._tissue & ~self.hidden
        return not (self.refusal or find_insets(rgb, coarse, free, self.cell)) and all(
            _has_outline(each, coarse, self._inner) for each in self.insets
        )

    def follow_text(self, rgb: Array, coarse: Array) -> None:
        """Call this for every frame."""
        grey, before = cv2.cvtColor(coarse, cv2.COLOR_RGB2GRAY), self._text.hidden
        if is_new_view := self._change(grey, self._text_view) > MOVED:
            self._text_view = grey
        self._text.update(rgb, is_new_view)
        if self._text.hidden is not before:
            self._merge()

    def _change(self, grey: Array, earlier: Array) -> float:
        return float(cv2.mean(cv2.absdiff(grey, earlier), self._inside)[0])

    def _renew(self, known: list[Array], kept: list[Array], found: list[Array]) -> None:
        if kept and found:
            union = np.max(kept, axis=0)
            found = [each for each in found if _covered(each, union) < 1 - NEW_PIXELS]
        if found or len(kept) != len(known):
            known[:] = kept + found
            self._merge()

    def _merge(self) -> None:
        parts = [*(cv2.dilate(notch, SQUARE) for notch in self._notches), *self.insets]
        parts += [] if self._text.hidden is None else [self._text.hidden]
        self.hidden = np.max(parts, axis=0) if parts else None

    def _blank(self, scan: BorderScan) -> Array:
        """The pixels in the area that look like the surround."""
        blank = (scan.grey <= scan.black + TOLERANCE).view(np.uint8)
        if scan.surround.any():
            # A clipped instrument is as flat as a white surround, but does not leave the area.
            clipped = 1 - cv2.inRange(scan.coarse, (0,) * 3, (CLIPPED,) * 3) // 255
            is_white = np.count_nonzero(scan.surround & clipped > self._inside) > 0.01 * self._size
            blank |= scan.surround if is_white else scan.surround > clipped
        return blank & self._inside & scan.usable

    def _find_notches(self, scan: BorderScan, blank: Array) -> list[Array]:
        """A lumen at the border may be as dark, but it fades on at least one side."""
        least = SMALLEST_NOTCH * self._size
        if np.count_nonzero(blank & self._inner) < least:
            return []
        still = (self._still_for >= STILL_VIEWS).view(np.uint8)
        return [
            _with_tips(region, blank)
            for mask, sharp in ((blank, LEAST_SHARP), (still, LEAST_SHARP_IF_STILL))
            for region in _regions(cv2.morphologyEx(mask, cv2.MORPH_OPEN, SQUARE), least)
            if self._is_notch(scan, region, blank, sharp)
        ]

    def _is_notch(self, scan: BorderScan, region: Array, blank: Array, least_sharp: float) -> bool:
        flat = cv2.erode(region & blank, SQUARE)
        region = region | cv2.dilate(region, SQUARE) & blank  # The opening took off its corners.
        outline = (cv2.dilate(region, SQUARE) > region) & self._core
        if not (outline.any() and region[self.rim].any()):
            return False
        level, spread = (each.item() for each in cv2.meanStdDev(scan.grey, mask=flat))
        colour, is_flat = cv2.mean(scan.coarse, flat), spread < MOST_NOISE
        contrast = colour_distance(scan.coarse, colour)
        is_drawn = _covered(region, scan.surround) > 0.5
        beside = contrast[(cv2.dilate(region, SQUARE, iterations=3) > 0) & self.outside]
        if is_drawn and beside.size and np.median(beside) <= TOLERANCE:
            # It continues the surround. Tissue is as flat only where it is clipped.
            if is_flat and BRIGHTEST_BLACK < level < CLIPPED - 2 * TOLERANCE:
                return True
        elif not (is_flat and (is_drawn or level <= VIDEO_BLACK)):
            return False
        reaches = (1, 4) if self.cell > 1 else (2, 6)  # Compression softens a step over 2 px.
        near, far = (cv2.dilate(contrast, SQUARE, iterations=n)[outline] for n in reaches)
        is_step = (near >= LEAST_CONTRAST) & (near >= STEEPNESS * far)
        return bool(is_step.mean() >= least_sharp)


def _regions(mask: Array, least: float) -> list[Array]:
    """Each connected part of at least so many pixels, with its holes filled: text may lie there."""
    outlines = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    filled = (
        cv2.drawContours(np.zeros_like(mask), [outline], 0, 1, cv2.FILLED)
        for outline in outlines
        if cv2.contourArea(outline) >= least
    )
    # A ring around the picture must not swallow it.
    return [each if _covered(each, mask) > 0.8 else each & mask for each in filled]


def _with_tips(region: Array, blank: Array) -> Array:
    """Gives back the sharp corners that an opening took off."""
    for _ in range(LONGEST_TIP):
        region = region | cv2.dilate(region, SQUARE) & blank
    return region


def _covered(region: Array, mask: Array) -> float:
    return np.count_nonzero(region & mask) / np.count_nonzero(region)


def _has_outline(inset: Array, coarse: Array, inner: Array) -> bool:
    """Whether a known inset's sides still show, if only in part."""
    band = (inset > cv2.erode(inset, SQUARE, iterations=3)) & (inner > 0)
    gradient = local_contrast(coarse)
    steps = cv2.dilate(gradient, SQUARE)[band]
    around = (cv2.dilate(inset, SQUARE, iterations=3) > inset) & (inner > 0)
    usual = gradient[around]
    return bool(steps.size and usual.size and steps.mean() > 4 + 2 * usual.mean())
