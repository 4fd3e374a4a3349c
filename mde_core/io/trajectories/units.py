"""Infers the units that a pose log does not state, where only one makes sense for an endoscope."""

import numpy as np

from mde_core.io.trajectories.log import LogError
from mde_core.io.trajectories.options import TIME_UNITS
from mde_core.utils.arrays import Array, length

ASSUMED_RATE = 30.0  # Rows a second, in a log without times.
EPOCH = (1e9, 4e9)  # Unix time, from 2001 to 2096.
LONGEST_PERIOD, USUAL_PERIODS = 2.0, (0.004, 0.5)  # Seconds between rows.
# In metres: the way that a scope goes in a patient and in a room, and the distance to an origin.
IN_PATIENT, IN_ROOM, FARTHEST_ORIGIN = 1.0, 5.0, 20.0
FASTEST = 0.5  # Metres a second, as a median.


def infer_time_unit(times: Array) -> str:
    middle, step = np.median(times), usual_step(times)
    for unit, seconds in TIME_UNITS.items():
        if EPOCH[0] <= middle * seconds <= EPOCH[1] and step * seconds < 1e3:
            return unit
    if step <= LONGEST_PERIOD:
        return "s"
    for unit, seconds in TIME_UNITS.items():
        if USUAL_PERIODS[0] <= step * seconds <= USUAL_PERIODS[1]:
            return unit
    raise LogError(f"its times are {step:g} apart, in an unknown unit; give --pose-time-unit")


def usual_step(times: Array) -> float:
    """The median of the steps forward, or 0 if there is none."""
    return _positive_median(np.diff(times))


def _positive_median(steps: Array) -> float:
    return float(np.median(steps[steps > 0])) if (steps > 0).any() else 0.0


def infer_length_unit(positions: Array, seconds: Array) -> str:
    """Metres if they are possible, and otherwise millimetres. A few wild rows change nothing."""
    ordered, spare = np.sort(positions, axis=0), len(positions) // 20
    extent = float(length(ordered[-1 - spare] - ordered[spare]))
    origin = float(np.median(length(positions)))
    steps, periods = length(np.diff(positions, axis=0)), np.diff(seconds)
    # A tracker that is slower than its logger repeats its poses.
    speed = _positive_median(steps / np.maximum(periods, 1e-3))
    is_slow = extent <= IN_ROOM and speed <= FASTEST
    if origin <= FARTHEST_ORIGIN and (extent <= IN_PATIENT or is_slow):
        return "m"
    if IN_PATIENT < extent <= 1e3 * IN_ROOM and origin <= 1e3 * FARTHEST_ORIGIN:
        return "mm"
    raise LogError(
        f"its positions span {extent:.3g} and lie {origin:.3g} from the origin, in an unknown "
        "unit; give --pose-unit"
    )
