"""A hand-eye calibration with its standard errors, as a file and as text."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import yaml

from mde_core.geometry.pose_buffer import HandEye
from mde_core.io.trajectories.hand_eye_file import DELAY, TRANSFORM
from mde_core.utils.units import MM

HEADER = (
    f"# {TRANSFORM} is the optical frame in the tracked frame: x y z in metres, and qx qy qz qw.\n"
    "# Standard errors are along and about the optical frame's x, y and z.\n"
)


@dataclass(frozen=True)
class HandEyeCalibration:
    """Standard errors are for the optical frame's x, y and z, and infinite if unobservable."""

    hand_eye: HandEye
    position_errors: tuple[float, ...]  # Metres.
    rotation_errors: tuple[float, ...]  # Radians.
    delay_error: float  # Seconds.
    unobservable: tuple[str, ...]
    warnings: tuple[str, ...]
    seconds: float  # Of the motion that was fitted.
    correlation: float  # Of the changes of the two motions.
    square: float | None = None  # With a board, its squares' side by the log, in metres.

    @property
    def parameters(self) -> dict[str, str | float]:
        """The node's parameters, with the types that it takes."""
        found = self.hand_eye
        transform = " ".join(f"{value:.6f}" for value in (*found.position, *found.quaternion))
        return {TRANSFORM: transform, DELAY: round(found.delay * 1e3, 1)}

    def to_yaml(self, path: str | Path) -> None:
        fields = {
            **self.parameters,
            "standard_errors": self._standard_errors(),
            "unobservable": list(self.unobservable),
            "warnings": list(self.warnings),
            "method": "odometry" if self.square is None else "board",
            "motion_s": round(self.seconds, 1),
            "correlation": round(self.correlation, 3),
        }
        text = yaml.safe_dump(fields, sort_keys=False, default_flow_style=None, width=1000)
        Path(path).write_text(HEADER + text, encoding="utf-8")

    def describe(self) -> str:
        errors, found = self._standard_errors(), self.parameters
        where = "" if self.square is None else f" over squares of {self.square / MM:.2f} mm"
        return "\n".join(
            [
                f"{TRANSFORM}: {found[TRANSFORM]}",
                f"{DELAY}: {found[DELAY]}",
                f"standard errors: {errors['position_mm']} mm, {errors['rotation_deg']} degrees, "
                f"{errors[DELAY]} ms",
                f"from {self.seconds:.0f} s of motion{where}, which correlates with the poses by "
                f"{self.correlation:.2f}",
                *(f"unobservable: {note}" for note in self.unobservable),
            ]
        )

    def _standard_errors(self) -> dict[str, list[float] | float]:
        return {
            "position_mm": _rounded(np.divide(self.position_errors, MM)),
            "rotation_deg": _rounded(np.degrees(self.rotation_errors)),
            DELAY: round(self.delay_error * 1e3, 1),
        }


def _rounded(values: Iterable[float]) -> list[float]:
    return [round(float(value), 2) for value in values]
