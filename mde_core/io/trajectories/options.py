"""What a user can say about a pose log that the log leaves open."""

from dataclasses import dataclass

from mde_core.utils.units import MM

LENGTH_UNITS = {"m": 1.0, "cm": 10 * MM, "mm": MM, "in": 25.4 * MM}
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
