"""Carries the CT's scale from a localized frame to a newer one, with one small registration.

The model's own scale jumps from frame to frame, so the last frame's factor would be wrong.
"""

import numpy as np

from mde_core.anatomy.raycast import Raycaster
from mde_core.localization.observation import observe
from mde_core.localization.registration import Fits, register
from mde_core.localization.width import PATIENT_DEVIATION
from mde_core.utils.arrays import Array
from mde_core.utils.units import MM
from mde_core.view.frame import DepthFrame
from mde_core.view.localization import Localization

OLDEST = 0.25  # In seconds.
RAYS, STEPS = 100, 3
# The deviations of the predicted position and orientation: at once, and for each second.
SHIFT, SPEED = 0.7 * MM, 12 * MM
TURN, TURN_RATE = 0.05, 0.8
WORSE_FIT, SMALL_RESIDUAL = 1.8, 0.03  # A frame fits up to this many times the recent residual.


def newer_scale(
    caster: Raycaster, frame: DepthFrame, seconds: float, recent: Localization
) -> tuple[float, float] | None:
    """Return the frame's scale factor and the deviation of its logarithm, or None."""
    elapsed = seconds - recent.seconds
    if recent.pose is None or recent.scale is None or not 0 <= elapsed <= OLDEST:
        return None
    start = recent.pose.copy()
    if recent.velocity is not None:
        start[:3, 3] += elapsed * recent.velocity
    deviations = np.repeat([SHIFT + SPEED * elapsed, TURN + TURN_RATE * elapsed], 3)
    fit = fit_near(caster, frame, recent, start, np.diag(deviations**2), RAYS)
    return None if fit is None else scale_of_fit(fit)


def fit_near(
    caster: Raycaster,
    frame: DepthFrame,
    recent: Localization,
    pose: Array,
    covariance: Array,
    rays: int,
) -> Fits | None:
    """Register a frame from a predicted pose. Return None if it fits much worse than `recent`."""
    if (seen := observe(frame, rays, recent.scale or 1)) is None:
        return None
    fit = register(caster, seen, pose[None], np.linalg.inv(covariance), STEPS)
    return None if fit.noise[0] > WORSE_FIT * max(recent.residual or 0, SMALL_RESIDUAL) else fit


def scale_of_fit(fit: Fits) -> tuple[float, float]:
    """Return one fit's scale factor and the deviation of its logarithm."""
    return float(np.exp(fit.log_scales[0])), scale_deviation(fit.covariances[0, 6, 6], fit.noise[0])


def scale_deviation(variance: float, noise: float) -> float:
    """Return the deviation of a log scale, from the fit's variance and the size of its residuals.

    Errors of shape leak into the scale, and no fit can tell a narrower patient from the CT.
    """
    return float(np.sqrt(variance + noise**2 / 2 + PATIENT_DEVIATION**2))
