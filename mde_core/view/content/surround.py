"""Finds the backgrounds that a video processor draws around the picture, in any colour.

Such a background is one colour or a smooth gradient, has straight sides, and ends in a sharp step.
Tissue can be as smooth, but it fades into what lies around it.
"""

import cv2
import numpy as np

from mde_core.utils.arrays import Array

TOLERANCE, LEAST_STEP = 5, 11  # In 8-bit levels: within a background, and at its end.
SMALLEST, LARGE = 0.002, 0.15  # Shares of the frame.
MOST_REGIONS, MIDTONES = 10, (45, 230)
# Shares of a region's bounding rectangle that it lies on, and of its outline that is a step.
LEAST_STRAIGHT, LEAST_SHARP = 0.4, 0.6
LEAST_FITTING, MOST_MEAN_ERROR = 0.6, 1.3
TISSUE_RED = 12  # The 8-bit levels by which its red exceeds its green.
SQUARE = np.ones((3, 3), np.uint8)


def find_surround(rgb: Array) -> Array:
    """1 on the pixels that show a background, for a frame of about 128 px a side."""
    surround = np.zeros(rgb.shape[:2], np.uint8)
    # Halving averages the noise of an analogue link.
    half = cv2.resize(rgb, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    roughness = colour_distance(half, cv2.blur(half, (3, 3)))
    smooth = roughness <= 1 + 2 * int(np.median(roughness[::4, ::4]))
    # A pixel that lies halfway up a step equals its neighbours' mean, and would join two regions.
    smooth &= local_contrast(half) < LEAST_STEP
    if smooth.mean() > 0.99:
        return surround
    _, labels, stats, _ = cv2.connectedComponentsWithStats(smooth.view(np.uint8), connectivity=4)
    for label in 1 + np.argsort(-stats[1:, cv2.CC_STAT_AREA])[:MOST_REGIONS]:
        x, y, width, height, area = stats[label]
        if area < SMALLEST * smooth.size:
            break
        region = labels == label
        sides = region.copy()
        sides[y + 1 : y + height - 1, x + 1 : x + width - 1] = False
        if np.count_nonzero(sides) < LEAST_STRAIGHT * 2 * (width + height - 2):
            continue
        if surround[::2, ::2][: len(half), : half.shape[1]][region].mean() > 0.9:
            continue  # Another part of a background that is known.
        background = _background(half, sides, region)
        if background is not None and _is_drawn(half, background, region):
            background = cv2.resize(background, rgb.shape[1::-1])
            surround |= colour_distance(rgb, background) <= 1.5 * TOLERANCE
    return surround


def colour_distance(first: Array, second: Array) -> Array:
    """Weighted as brightness is, since video keeps little of the colour's detail."""
    return cv2.cvtColor(cv2.absdiff(first, second), cv2.COLOR_RGB2GRAY)


def local_contrast(rgb: Array) -> Array:
    """The range of colours in each pixel's 3 x 3 neighbourhood."""
    return colour_distance(cv2.dilate(rgb, SQUARE), cv2.erode(rgb, SQUARE))


def _background(rgb: Array, samples: Array, region: Array) -> Array | None:
    """The colour or the gradient that fits most of the samples, drawn over the whole frame.

    A region may have leaked into a lumen of its own colour, so only its sides are sampled. No
    lumen is blue, so a blue one is sampled all over, and may have a radial gradient.
    """
    colours = rgb[samples]
    usual = np.sort(colours, axis=0)[len(colours) // 2]
    fits = cv2.absdiff(colours, np.tile(usual, (len(colours), 1))).max(axis=1) <= TOLERANCE
    red, green, blue = usual.tolist()
    is_blue = red <= green < blue - TISSUE_RED and np.ptp(rgb[region][:, 2]) > 4 * TOLERANCE
    if fits.mean() > 0.9 and not is_blue:
        return np.tile(usual, (*samples.shape, 1))
    y, x = np.indices(samples.shape, np.float32) / max(samples.shape)
    powers = [np.ones_like(x), x, y, x * x, y * y]
    if is_blue:
        x, y = 2 * x / x.max() - 1, 2 * y / y.max() - 1
        powers = [x**i * y**j for i in range(5) for j in range(5)]
        samples, colours = region, rgb[region]
    terms = np.dstack(powers)
    sampled, kept = terms[samples], np.ones(len(colours), bool)
    for limit in (3 * TOLERANCE, TOLERANCE):
        weights = np.linalg.lstsq(sampled[kept], colours[kept], rcond=1e-3)[0]
        kept = np.abs(sampled @ weights - colours).max(axis=1) <= limit
        if kept.mean() < LEAST_FITTING:
            return np.tile(usual, (*samples.shape, 1)) if fits.mean() > LEAST_FITTING else None
    if red > green + TISSUE_RED:
        return None  # A smooth wall in a rectangular picture is such a gradient too.
    return (terms @ weights.astype(np.float32) + 0.5).clip(0, 255).astype(np.uint8)


def _is_drawn(rgb: Array, background: Array, region: Array) -> bool:
    distance = colour_distance(rgb, background)
    close = (distance <= TOLERANCE).view(np.uint8)
    # Dull tissue may stay within the tolerance, but it does not keep to the middle of it.
    if not cv2.mean(distance, close & region)[0] <= MOST_MEAN_ERROR:
        return False
    # The pixel next to the region may be half background, so the one after it is judged.
    near = cv2.dilate(cv2.dilate(region.view(np.uint8), SQUARE) & close, SQUARE)
    outline = cv2.dilate(near, SQUARE) > near
    x, y, width, height = cv2.boundingRect(near)
    box = np.s_[y : y + height, x : x + width]
    # A rectangular picture's own sides are sharp, so the outline within them must be so as well.
    whole, within = distance[outline] >= LEAST_STEP, distance[box][outline[box]] >= LEAST_STEP
    red, green, blue, _ = cv2.mean(background, close & region)
    # No airway has a large, even patch of mid grey or blue, so that needs less of a step.
    is_odd = red <= green + TOLERANCE and MIDTONES[0] < blue < MIDTONES[1] and region.mean() > LARGE
    least = LEAST_SHARP / 2 if is_odd else LEAST_SHARP
    parts = [whole] if within.size < 0.1 * whole.size else [whole, within]
    return whole.size > 0 and all(part.mean() >= least for part in parts)
