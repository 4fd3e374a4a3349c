"""Reduces a frame's depth to the few hundred rays that are compared with the CT."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from mde_core.utils.arrays import Array
from mde_core.view.frame import DepthFrame
from mde_core.view.model_view import ModelView

RAYS = 200
POOL = 2048  # The pixels that the rays are drawn from.
FEWEST_USABLE = 0.3  # As a share of the pool.
DEPTH_EMPHASIS = 2.0  # Rays are drawn in proportion to this power of the range.
SCALE_DEVIATION = 0.25  # For a model that states none.
BUMP_WIDTH = 0.5  # In units of the picture's radius.
BUMPS = 16
GOLDEN_ANGLE = np.pi * (3 - np.sqrt(5))


@dataclass(frozen=True, eq=False)
class Observation:
    """A sample of one frame's depth, with a row for each ray."""

    rays: Array  # N x 3 unit vectors in the optical frame.
    log_range: Array  # Of the distance along the ray, in metres.
    deviation: Array  # Of `log_range`, relative to that of the frame's median ray.
    smooth_errors: Array  # N x K fields, whose combinations are the model's smooth errors.
    log_scale: float  # Of the factor that the model's depth is expected to need.
    scale_deviation: float  # Of that logarithm.

    def thinned(self, step: int) -> "Observation":
        """Return every `step`th ray."""
        return replace(
            self,
            rays=self.rays[::step],
            log_range=self.log_range[::step],
            deviation=self.deviation[::step],
            smooth_errors=self.smooth_errors[::step],
        )


def observe(
    frame: DepthFrame, count: int = RAYS, expected_scale: float = 1.0
) -> Observation | None:
    """Sample a frame, or return None if too little of it shows the wall."""
    if frame.refusal:
        return None
    pixels, rays, bumps = _pool(frame.view)
    ranges = wall_ranges(frame, pixels)
    usable = ~np.isnan(ranges)
    if usable.mean() < FEWEST_USABLE:
        return None
    # The openings tell places apart, and they fill few pixels.
    emphasis = np.minimum(ranges, 2 * np.median(ranges[usable])) ** DEPTH_EMPHASIS
    density = np.cumsum(np.where(usable, emphasis, 0), dtype=float)
    chosen = np.searchsorted(density, (np.arange(count) + 0.5) * density[-1] / count)
    deviation = np.ones(count, np.float32)
    if frame.shape_deviation is not None:
        deviation = frame.shape_deviation.ravel()[pixels[chosen]]
        deviation = np.maximum(deviation / np.median(deviation), 0.5)
    log_range = np.log(ranges[chosen])
    # Models also flatten or exaggerate the relief as a whole.
    smooth = np.column_stack([log_range - log_range.mean(), bumps[chosen]])
    return Observation(
        rays[chosen],
        log_range,
        deviation,
        smooth,
        float(np.log(expected_scale)),
        frame.scale.deviation or SCALE_DEVIATION,
    )


def wall_ranges(frame: DepthFrame, pixels: Array) -> Array:
    """Return the distance along the rays of the view's flat `pixels`, or NaN for no wall."""
    depth = frame.view_wall.ravel()[pixels]
    ranges = depth * frame.view.range_per_depth.ravel()[pixels]
    # Depth past the model's range marks an open lumen, and says nothing of where its wall is.
    usable = (ranges > 0) & np.isfinite(ranges) & (depth <= frame.max_depth)
    return np.where(usable, ranges, np.nan).astype(np.float32)


def directions(angles: Array) -> Array:
    """Return the unit rays that lie at these angles off the axis, along x and y (... x 2)."""
    off_axis = np.hypot(angles[..., :1], angles[..., 1:])
    return np.concatenate([angles * np.sinc(off_axis / np.pi), np.cos(off_axis)], axis=-1)


@lru_cache(maxsize=2)
def _pool(view: ModelView) -> tuple[Array, Array, Array]:
    """Pixels spread evenly over the picture, with their rays and the bumps' values there."""
    angles = view.rays[:2].reshape(2, -1).T
    seen = np.flatnonzero((view.rays[2].ravel() > 0) & (np.hypot(*angles.T) < np.radians(80)))
    pixels = np.sort(np.random.default_rng(0).permutation(seen)[:POOL])
    # In the order of a Z curve, so that regular picks from them are spread out too.
    rows, columns = np.divmod(pixels, view.rays.shape[2])
    order = sum(((rows >> b & 1) * 2 + (columns >> b & 1)) << 2 * b for b in range(12))
    pixels = pixels[np.argsort(order)]
    angles = angles[pixels]
    centred = angles - angles.mean(axis=0)
    centred /= np.sqrt(2 * (centred**2).sum(axis=1).mean())
    index = np.arange(BUMPS)
    centres = np.sqrt((index + 0.5) / BUMPS) * np.exp(1j * GOLDEN_ANGLE * index)
    apart = np.abs((centred[:, 0] + 1j * centred[:, 1])[:, None] - centres)
    bumps = np.exp(-((apart / BUMP_WIDTH) ** 2))
    bumps -= bumps.mean(axis=0)  # The mean belongs to the scale.
    return pixels, directions(angles).astype(np.float32), bumps.astype(np.float32)
