"""The CT's wall as evidence on a localized frame's ranges.

A patient is not quite the CT, so the wall corrects the frame's depth and never replaces it.
"""

import numpy as np

from mde_core.anatomy.raycast import Raycaster
from mde_core.evaluation.consistency.meter import NOT_IN_CT
from mde_core.evaluation.consistency.surface import Surface
from mde_core.localization.registration import cast_log_ranges, moved
from mde_core.train.adaptation.refinement import Linearised, cauchy_weights, nuisance
from mde_core.utils.arrays import Array
from mde_core.utils.units import MM

INDEPENDENT = 150.0  # The pixels that the CT's wall is worth.
NOISE, DEFORMATION = 0.05, 0.02  # In log range: for a pixel, and for smooth errors.
POSE_DEVIATIONS = np.repeat([2 * MM, 0.1], 3)


class WallTerm:
    """The gap between a frame's ranges and the CT's. Its unknowns begin with the pose's change."""

    def __init__(self, surface: Surface, caster: Raycaster, pose: Array) -> None:
        self._surface, self._caster, self._pose = surface, caster, pose
        self._deformation, deviations = nuisance(surface, DEFORMATION)
        self.deviations = np.r_[POSE_DEVIATIONS, deviations]

    def linearised(self, log_range: Array, basis: Array, own: Array) -> Linearised:
        surface, poses = self._surface, moved(self._pose[None], own[None, :6])
        by_pose = np.empty((1, 6, len(surface.pixels)), np.float32)
        cast = cast_log_ranges(self._caster, surface.rays, poses, by_pose)[0]
        residuals = surface.at(log_range) - cast
        residuals += self._deformation @ own[6:] - np.median(residuals)
        weights = cauchy_weights(residuals, NOISE, INDEPENDENT) * (np.abs(residuals) < NOT_IN_CT)
        by_own = np.hstack([-by_pose[0].T, self._deformation])
        return Linearised(residuals, weights, surface.at(basis), by_own)
