"""Tells whether a calibration was made for the picture that a frame shows."""

import math

from mde_core.geometry.camera import Border, Camera

# Every refusal that another calibration would cure starts with this.
MISMATCH = "the calibration does not fit the picture"
ZOOMED = f"{MISMATCH}: the picture was zoomed; undo that or calibrate for it"
# Shares of the picture's radius. A rigid scope's principal point may be 27% off centre.
LARGEST_OFFSET, LARGEST_SHIFT = 0.35, 0.15
SMALLEST_ZOOM = 0.05  # As a logarithm.


def find_mismatch(camera: Camera, border: Border) -> str | None:
    """Why the camera cannot be that of a picture with this border, or None if it can."""
    if camera.is_cropped and not border.is_round:
        return None  # A region of interest may lie anywhere.
    if (offset := border.offset(camera.cx, camera.cy)) > LARGEST_OFFSET:
        return (
            f"{MISMATCH}: its centre ({camera.cx:.0f}, {camera.cy:.0f}) is {offset:.0%} of the "
            f"radius from the picture's ({border.cx:.0f}, {border.cy:.0f}); "
            f"{_likely_cause(camera, border)}. For unusual optics, set check_calibration to false "
            "(--no-calibration-check)"
        )
    if (recorded := camera.border) is None:
        return None
    if max(map(abs, border.log_growth(recorded))) > SMALLEST_ZOOM:
        return (
            f"{ZOOMED} (its border spans {2 * border.rx:.0f}x{2 * border.ry:.0f} px, and spanned "
            f"{2 * recorded.rx:.0f}x{2 * recorded.ry:.0f} when it was calibrated)"
        )
    if (shift := recorded.offset(border.cx, border.cy)) > LARGEST_SHIFT:
        return (
            f"{MISMATCH}: the border has moved by {shift:.0%} of its radius since it was "
            "calibrated; is the picture mirrored, turned or shifted?"
        )
    return None


def _likely_cause(camera: Camera, border: Border) -> str:
    x, y = camera.cx, camera.cy
    flipped_x, flipped_y = camera.width - 1 - x, camera.height - 1 - y
    turns = [(flipped_x, y), (x, flipped_y), (flipped_x, flipped_y)]
    if camera.width == camera.height:
        turns += [(y, x), (flipped_y, x), (y, flipped_x)]
    factor = math.hypot(border.cx, border.cy) / max(math.hypot(x, y), 1)
    turned, scaled = (
        min(border.offset(*point) for point in points)
        for points in (turns, [(factor * x, factor * y)])
    )
    if min(turned, scaled) > LARGEST_OFFSET:
        return "it may be for another scope, crop or resolution"
    if turned <= scaled:
        return "the picture seems to be mirrored or turned"
    return (
        f"its matrix K seems to be for another resolution, {1 / factor:.2f} times this one, or "
        "binning was applied twice"
    )
