"""Turns the fit of a recording into a calibration, unless its scale or its clocks are wrong."""

import math

import numpy as np
from scipy.spatial.transform import Rotation

from mde_core.calibration.hand_eye.fit import DELAY, DRIFT, TURN, Fit
from mde_core.calibration.hand_eye.matching import LIKELY, match
from mde_core.calibration.hand_eye.observability import SIGNIFICANT, Unobservable
from mde_core.calibration.hand_eye.recording import Recording
from mde_core.calibration.hand_eye.result import HandEyeCalibration
from mde_core.geometry.pose_buffer import LONGEST_HAND_EYE, HandEye
from mde_core.io.trajectories.options import LENGTH_UNITS
from mde_core.utils.arrays import Array, length
from mde_core.utils.errors import InputError
from mde_core.utils.units import MM

# By what factor the log's lengths may differ from the model's, a known board's and any board's.
MODEL_TOLERANCE, BOARD_TOLERANCE, ANY_BOARD_TOLERANCE, USUAL_SQUARE = 4.0, 1.15, 20.0, 5 * MM
# Errors that a whole recording shares, and so its residuals hide: metres, radians and seconds.
ODOMETRY_BIAS, BOARD_BIAS = (0.7 * MM, np.radians(0.5), 0.005), (0.1 * MM, np.radians(0.1), 0.001)
LEVER_BIAS = 0.005  # Noise in the log's rotations shortens a lever arm by such a share.
ROUGH_ANGLE, ROUGH_DELAY = np.radians(1.5), 0.010  # Standard errors that are worth a warning.
NOTABLE_DRIFT, LARGEST_DRIFT = 0.04, 0.2  # Seconds, from the first motion to the last.


def solve(recording: Recording, square: float | None = None) -> HandEyeCalibration:
    """Calibrate, or raise an `InputError`. `square` is a board's, in metres, to check the unit."""
    found = match(recording)
    fit = found.fit
    _check_unit(1 / fit.estimate.scale, recording.has_board, square)
    warnings = _check_drift(fit)
    if square and not recording.has_board:
        warnings.append("no board was followed for long enough, so the result is the odometry's")
    if found.correlation < LIKELY:
        warnings.append("the poses fit only loosely; check that they are this recording's")
    unobservable = Unobservable.of(fit)
    if len(unobservable.rows):
        safe = fit.at(unobservable.made_safe(fit.estimate))
        estimate = unobservable.made_safe((safe.refined(unobservable.rows) or safe).estimate)
    else:
        estimate = fit.estimate
    if (lever := length(estimate.position)) > LONGEST_HAND_EYE:
        raise InputError(f"the lens would be {lever:.1f} m from the sensor; check the poses' unit")
    shift_bias, turn_bias, delay_bias = BOARD_BIAS if recording.has_board else ODOMETRY_BIAS
    shift_bias = math.hypot(shift_bias, LEVER_BIAS * lever)
    shifts = _errors(fit.position_covariance, unobservable.shifts, shift_bias)
    turns = _errors(fit.covariance[TURN, TURN], unobservable.turns, turn_bias)
    delay = math.hypot(fit.covariance[DELAY, DELAY] ** 0.5, delay_bias)
    if delay > ROUGH_DELAY or any(ROUGH_ANGLE < each < math.inf for each in turns):
        warnings.append("the result is rough; record for longer, and steer and roll more")
    quaternion = tuple(Rotation.from_matrix(estimate.rotation).as_quat().tolist())
    return HandEyeCalibration(
        HandEye(tuple(estimate.position.tolist()), quaternion, float(estimate.delay)),
        shifts,
        turns,
        delay,
        unobservable.describe(),
        tuple(warnings),
        found.seconds,
        found.correlation,
        float(1 / estimate.scale) if recording.has_board else None,
    )


def _errors(covariance: Array, hidden: Array, bias: float) -> tuple[float, ...]:
    """Return three standard errors. An axis that leans into a hidden direction has none."""
    shown = np.eye(3) - hidden.T @ hidden
    errors = np.sqrt(np.diag(shown @ covariance @ shown) + bias**2)
    return tuple(np.where(length(hidden.T) > 0.3, np.inf, errors).tolist())


def _check_unit(metres: float, has_board: bool, square: float | None) -> None:
    """`metres` is the log's length for one of the video's."""
    ratio, tolerance = metres, MODEL_TOLERANCE
    problem = f"the poses move {ratio:.4g} times as far as the video shows"
    if has_board:
        ratio = metres / (square or USUAL_SQUARE)
        tolerance = BOARD_TOLERANCE if square else ANY_BOARD_TOLERANCE
        problem = f"by the poses, the board's squares are {metres / MM:.3g} mm wide"
    if abs(math.log(ratio)) <= math.log(tolerance):
        return
    mistakes = {
        f", perhaps {true} read as {read}": abs(math.log(ratio * size / LENGTH_UNITS[read]))
        for read in ("m", "mm")
        for true, size in LENGTH_UNITS.items()
        if true not in (read, "um")
    }
    likely = min(mistakes, key=mistakes.__getitem__)
    raise InputError(
        f"{problem}, so their unit is wrong{likely * (mistakes[likely] < math.log(2))}. Give a "
        "log's with --pose-unit; a topic must be in metres"
    )


def _check_drift(fit: Fit) -> list[str]:
    """One delay serves only clocks that keep the same pace."""
    drift = fit.estimate.drift
    change = abs(drift) * np.ptp(fit.camera.starts[fit.used])
    if change < NOTABLE_DRIFT or drift**2 < SIGNIFICANT**2 * fit.covariance[DRIFT, DRIFT]:
        return []
    problem = (
        f"the delay changes by {change * 1e3:.0f} ms during the recording, so the clocks differ "
        f"in pace by {abs(drift):.2%}; check the video's frame rate"
    )
    if change > LARGEST_DRIFT:
        raise InputError(problem)
    return [problem]
