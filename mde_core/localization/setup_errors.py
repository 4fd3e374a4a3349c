"""Estimates how wrongly a tracker is set up, from how its motion misses the video's.

The eight unknowns are the errors of its scale, of the hand-eye rotation and offset, and of the
video delay. They are never corrected. They widen the covariance, and large ones stop its use.
"""

import numpy as np

from mde_core.localization.anchor import Anchor, cross_matrix
from mde_core.utils.arrays import Array, length
from mde_core.utils.units import MM

SCALE, ROTATION, OFFSET, DELAY = slice(0, 1), slice(1, 4), slice(4, 7), slice(7, 8)
PRIOR = np.repeat([0.15, np.radians(9.0), 4 * MM, 0.1], [1, 3, 3, 1])
MEMORY = 20.0  # In independent comparisons.
# Each limit, the factor to the unit of its message, and the message.
LIMITS = (
    (SCALE, 0.2, 100, "its lengths differ from the CT's by about {:g}%; check its unit"),
    (ROTATION, np.radians(17.0), np.degrees(1), "the hand-eye rotation is about {:g} degrees off"),
    (OFFSET, 8 * MM, 1 / MM, "the hand-eye offset is about {:g} mm off"),
    (DELAY, 0.15, 1e3, "the video delay is about {:g} ms off"),
)


class SetupErrors:
    """Recursive least squares, which slowly forgets."""

    def __init__(self) -> None:
        self._information, self._weighted = np.zeros((8, 8)), np.zeros(8)
        self._solve()

    def update(self, start: Anchor, end: Anchor, miss: Array, noise: Array, weight: float) -> None:
        """Add a comparison that counts as `weight` independent ones.

        `end` was carried from `start`, and misses the video by `miss`, of covariance `noise`.
        """
        jacobian, kept = _jacobian(start, end), np.exp(-weight / MEMORY)
        whitened = weight * np.linalg.solve(noise, jacobian).T
        self._information = kept * self._information + whitened @ jacobian
        self._weighted = kept * self._weighted + whitened @ miss
        self._solve()

    def covariance(self, start: Anchor, end: Anchor) -> Array:
        """Return what the errors, found or still possible, add to a carried pose's covariance."""
        jacobian = _jacobian(start, end)
        return np.asarray(jacobian @ self._moments @ jacobian.T)

    @property
    def scale_error(self) -> float:
        """The root mean square error of the logarithm of the tracker's lengths."""
        return float(np.sqrt(self._moments[0, 0]))

    def fault(self) -> str:
        """Name the error that is farthest past its limit, or return "" if none is."""
        part, limit, unit, text = max(LIMITS, key=lambda row: length(self._mean[row[0]]) / row[1])
        size = length(self._mean[part])
        # With one digit, the note stays the same from frame to frame.
        return text.format(float(f"{size * unit:.1g}")) if size > limit else ""

    def _solve(self) -> None:
        covariance = np.linalg.inv(self._information + np.diag(PRIOR**-2))
        self._mean = covariance @ self._weighted
        self._moments = covariance + np.outer(self._mean, self._mean)


def _jacobian(start: Anchor, end: Anchor) -> Array:
    """Return the 6 x 8 derivatives of the true pose at `end` by the errors."""
    shift, before = end.position - start.position, start.pose[:3, :3]
    lever, turned = cross_matrix(shift), end.pose[:3, :3] - before
    jacobian = np.zeros((6, 8))
    jacobian[:3, SCALE] = shift[:, None]
    jacobian[:3, ROTATION], jacobian[3:, ROTATION] = lever @ before, turned
    jacobian[:3, OFFSET] = turned
    jacobian[:, DELAY] = (end.velocity - start.velocity)[:, None]
    jacobian[:3, DELAY] += lever @ start.velocity[3:, None]
    return jacobian
