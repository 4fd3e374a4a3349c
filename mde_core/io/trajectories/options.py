"""What a pose log leaves open: the user's options, and the units that are inferred without them.

A unit is inferred only where no other makes sense for an endoscope.
"""

from dataclasses import dataclass

import numpy as np

from mde_core.io.trajectories.log import LogError
from mde_core.utils.arrays import Array, length
from mde_core.utils.units import MM

ASSUMED_RATE = 30.0  # Rows a second, in a log without times.
EPOCH = (1e9, 4e9)  # Unix time, from 2001 to 2096.
LONGEST_PERIOD, USUAL_PERIODS = 2.0, (0.004, 0.5)  # Seconds between rows.
# In metres: the way that a scope goes in a patient and in a room, and the distance to an origin.
IN_PATIENT, IN_ROOM, FARTHEST_ORIGIN = 1.0, 5.0, 20.0
FASTEST = 0.5  # Metres a second, as a median.
LENGTH_UNITS = {"m": 1.0, "cm": 10 * MM, "mm": MM, "um": 1e-3 * MM, "in": 25.4 * MM}
TIME_UNITS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
MATCHES = ("time", "start", "row")


@dataclass(frozen=True)
class PoseLogOptions:
    """Each field stands for the option `--pose-<field>`. None leaves it to the log."""

    unit: str | None = None
    time_unit: str | None = None
    tool: str | None = None
    columns: str | None = None
    match: str | None = None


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
