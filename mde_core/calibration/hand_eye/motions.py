"""The two sides of AX = XB: the camera's motions as the video shows them, and the sensor's."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
from scipy.ndimage import gaussian_filter1d, median_filter
from scipy.spatial.transform import Rotation

from mde_core.geometry.trajectory import LONGEST_GAP, Trajectory
from mde_core.utils.arrays import Array, interpolated, length

SPANS = (0.25, 0.5, 1.0)  # Seconds that one motion may last.
AMPLE = 6.0  # A motion this many times that of a resting camera stands clear of the noise.
STEP = 1 / 30  # Seconds between the samples of a log, and between the delays that are tried.
GLITCH = 5.0  # In long steps of the log.
# A camera that moves less in one span is at rest: an angle, and a share of the median range.
REST_ANGLE, REST_TRAVEL = np.radians(1.2), 0.03


@dataclass(frozen=True, eq=False)
class CameraTrack:
    """The camera's poses in N frames, from the video alone. Only a segment's poses compare."""

    times: Array  # Rising seconds.
    poses: Array  # N x 4 x 4, from the optical frame to the segment's world.
    segments: Array  # A label for each frame.
    ranges: Array  # The median distance to what each frame shows, in the poses' unit.


@dataclass(frozen=True, eq=False)
class Motions:
    """N rigid motions, each in the moving frame as it was at the start. NaN is unknown."""

    rotations: Array  # N x 3 rotation vectors.
    translations: Array  # N x 3.

    @classmethod
    def between(cls, first: Array, second: Array) -> "Motions":
        """Take two N x 7 arrays of positions and quaternions."""
        known = np.isfinite(first[:, 0] + second[:, 0])
        rotations, translations = np.full((2, len(known), 3), np.nan)
        if known.any():
            first, second = first[known], second[known]
            back = Rotation.from_quat(first[:, 3:]).inv()
            rotations[known] = (back * Rotation.from_quat(second[:, 3:])).as_rotvec()
            translations[known] = back.apply(second[:, :3] - first[:, :3])
        return cls(rotations, translations)

    @property
    def known(self) -> Array:
        return np.asarray(np.isfinite(self.rotations[:, 0]))

    @cached_property
    def sweeps(self) -> Array:
        """N x 3 x 3 matrices R - I, which give what each rotation adds at the end of a lever."""
        return np.asarray(
            Rotation.from_rotvec(np.nan_to_num(self.rotations)).as_matrix() - np.eye(3)
        )


@dataclass(frozen=True, eq=False)
class CameraMotions(Motions):
    """The camera's motions, with their times. Lengths have the track's own unit."""

    starts: Array
    ends: Array
    ranges: Array

    @classmethod
    def of(cls, track: CameraTrack) -> "CameraMotions":
        """Take the shortest span with ample motion, since longer ones gather more drift."""
        for span in SPANS:
            motions = cls._over(track, span)
            if len(motions.starts) and np.quantile(motions.sizes, 0.9) > AMPLE:
                break
        return motions

    @classmethod
    def _over(cls, track: CameraTrack, span: float) -> "CameraMotions":
        """Pair each frame with the one that comes `span` seconds later in its segment."""
        times = track.times
        later = np.searchsorted(times, times + span - STEP / 2).clip(max=len(times) - 1)
        is_pair = np.abs(times[later] - times - span) < span / 4
        first = np.flatnonzero(is_pair & (track.segments == track.segments[later]))
        quaternions = Rotation.from_matrix(track.poses[:, :3, :3]).as_quat()
        rows, second = np.hstack([track.poses[:, :3, 3], quaternions]), later[first]
        motions = Motions.between(rows[first], rows[second])
        ranges = np.sqrt(track.ranges[first] * track.ranges[second])
        return cls(motions.rotations, motions.translations, times[first], times[second], ranges)

    def select(self, rows: Array) -> "CameraMotions":
        return replace(self, **{each.name: getattr(self, each.name)[rows] for each in fields(self)})

    @property
    def sizes(self) -> Array:
        """Each motion as a multiple of what a resting camera may show."""
        travel = length(self.translations) / self.ranges
        return np.asarray(np.maximum(length(self.rotations) / REST_ANGLE, travel / REST_TRAVEL))

    @property
    def moving(self) -> "CameraMotions":
        return self.select(self.sizes > 1)

    @property
    def seconds(self) -> float:
        """How much of the video these motions cover."""
        return float(np.minimum(np.diff(self.starts), SPANS[0]).sum())


class SensorTrack:
    """A log, resampled evenly so that it gives the sensor's motion between any two times.

    It is smoothed a little. Interpolation alone averages noise best halfway between two rows,
    which would draw the delay there.
    """

    def __init__(self, log: Trajectory) -> None:
        """The times must rise, and a dropout is a row of NaN."""
        is_known = np.isfinite(log.positions[:, 0])
        known = log.select(is_known)
        self.times = np.arange(known.times[0], known.times[-1] + STEP / 2, STEP)
        quaternions = known.quaternions.copy()
        flips = np.einsum("ij,ij->i", quaternions[1:], quaternions[:-1]) < 0
        quaternions[1:] *= np.cumprod(1 - 2 * flips)[:, None]
        sound = ~(_glitches(known.positions) | _glitches(quaternions))
        values = np.hstack([known.positions, quaternions])
        rows = interpolated(self.times, known.times[sound], values[sound])
        before = (np.searchsorted(known.times, self.times, "right") - 1).clip(0, len(known) - 2)
        is_gap = (np.diff(known.times) > LONGEST_GAP) | (np.diff(np.flatnonzero(is_known)) > 1)
        rows[is_gap[before]] = np.nan
        self._rows = gaussian_filter1d(rows, 1.0, axis=0, mode="constant", cval=np.nan, truncate=2)

    def motions(self, starts: Array, ends: Array) -> Motions:
        return Motions.between(*(self.at(times) for times in (starts, ends)))

    def at(self, times: Array) -> Array:
        """Return N x 7 positions and quaternions, which are NaN in a dropout or outside the log."""
        return interpolated(times, self.times, self._rows)


def _glitches(values: Array) -> Array:
    """Return which of N rows lie far from the running median, as when metal passes a sensor."""
    medians = median_filter(values, (7, 1), mode="nearest")
    long_step = np.quantile(length(np.diff(medians, axis=0)), 0.98)
    return np.asarray(length(values - medians) > GLITCH * long_step + 1e-12)
