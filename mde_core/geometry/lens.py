"""The ROS lens models: rays to normalised image points, and back.

OpenCV's inverses return plausible numbers where a polynomial has folded back or the iteration has
diverged. These return NaN there.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mde_core.utils.arrays import Array, length
from mde_core.utils.errors import CalibrationError

COEFFICIENT_COUNTS = {"plumb_bob": 5, "rational_polynomial": 8, "equidistant": 4}
# Depth along z shrinks to nothing at 90 degrees.
MAX_OFF_AXIS = np.radians(85.0)


@dataclass(frozen=True)
class Lens:
    """A distortion model with its coefficients, in the order of `CameraInfo.d`."""

    model: str = "plumb_bob"
    coefficients: tuple[float, ...] = (0.0,) * 5

    def __post_init__(self) -> None:
        if self.model not in COEFFICIENT_COUNTS:
            known = ", ".join(COEFFICIENT_COUNTS)
            raise CalibrationError(f"unknown distortion model {self.model!r}; use one of {known}")
        expected = COEFFICIENT_COUNTS[self.model]
        if len(self.coefficients) != expected:
            raise CalibrationError(
                f"{self.model} takes {expected} coefficients, not {len(self.coefficients)}"
            )
        if not np.isfinite(self.coefficients).all():
            raise CalibrationError("the distortion coefficients are not finite")

    @classmethod
    def from_ros(cls, model: str, coefficients: tuple[float, ...]) -> "Lens":
        """Read a model name and coefficients as calibration tools really write them."""
        model = model.strip().lower()
        if model in ("equidistant", "fisheye"):
            padded = coefficients + (0.0,) * 4
            return cls("equidistant", coefficients if any(padded[4:]) else padded[:4])
        if model not in ("", "plumb_bob", "rational_polynomial"):
            return cls(model, coefficients)
        if not any(coefficients):
            return cls()
        if len(coefficients) == 4:
            raise CalibrationError(
                f"four coefficients labelled {model or 'with no model'} are ambiguous: for a "
                "fisheye (k1 k2 k3 k4) set distortion_model to equidistant; for plumb_bob "
                "(k1 k2 p1 p2) add a fifth coefficient, 0"
            )
        if any(coefficients[8:]):
            raise CalibrationError("thin-prism and tilt coefficients (9 to 14) must be zero")
        if len(coefficients) >= 8:
            return cls("rational_polynomial", coefficients[:8])
        return cls("plumb_bob", coefficients)

    def distort(self, rays: Array) -> Array:
        """Normalised image points (..., 2) of rays (..., 3)."""
        sideways = length(rays[..., :2])
        angle = np.arctan2(sideways, rays[..., 2])
        angle = np.where(angle <= self._radius_table[0][-1], angle, np.nan)
        heading = rays[..., :2] / np.maximum(sideways, 1e-30)[..., None]
        return heading * self._radius(angle)[..., None] + self._tangential(heading, angle)

    def undistort(self, points: Array) -> Array:
        """Unit rays (..., 3) of normalised image points (..., 2)."""
        heading, angle = self._invert_radial(points)
        if self._decentred:
            for _ in range(20):
                shift = self._tangential(heading, angle)
                heading, angle = self._invert_radial(points - shift)
        reached = heading * self._radius(angle)[..., None] + self._tangential(heading, angle)
        angle = np.where(length(reached - points) < 1e-5, angle, np.nan)[..., None]
        return np.concatenate([heading * np.sin(angle), np.cos(angle)], axis=-1)

    @property
    def folds(self) -> bool:
        """Whether the model turns back on itself before MAX_OFF_AXIS."""
        return bool(self._radius_table[0][-1] < MAX_OFF_AXIS)

    @property
    def _decentred(self) -> bool:
        return self.model != "equidistant" and any(self.coefficients[2:4])

    def _radius(self, angle: Array) -> Array:
        polynomial = np.polynomial.polynomial.polyval
        if self.model == "equidistant":
            return angle * polynomial(angle**2, (1.0, *self.coefficients))
        k1, k2, _, _, k3, *denominator = self.coefficients
        radius = np.tan(angle)
        gain = polynomial(radius**2, (1.0, k1, k2, k3)) / polynomial(radius**2, (1.0, *denominator))
        return radius * gain

    def _tangential(self, heading: Array, angle: Array) -> Array:
        if not self._decentred:
            return np.zeros(2)
        p1, p2 = self.coefficients[2:4]
        x, y = np.moveaxis(heading, -1, 0) * np.tan(angle)
        r2 = x * x + y * y
        return np.stack(
            [2 * p1 * x * y + p2 * (r2 + 2 * x * x), p1 * (r2 + 2 * y * y) + 2 * p2 * x * y], -1
        )

    def _invert_radial(self, points: Array) -> tuple[Array, Array]:
        angles, radii = self._radius_table
        radius = length(points)
        return points / np.maximum(radius, 1e-30)[..., None], np.interp(radius, radii, angles)

    @cached_property
    def _radius_table(self) -> tuple[Array, Array]:
        """Angles and their radii, up to where the model stops being one-to-one."""
        angles = np.linspace(0.0, MAX_OFF_AXIS, 8192)
        with np.errstate(all="ignore"):
            radii = self._radius(angles)
            folds = np.flatnonzero(~(np.diff(radii) > 0))
        end = folds[0] + 1 if folds.size else len(angles)
        return angles[:end], radii[:end]


EQUIDISTANT = Lens("equidistant", (0.0,) * 4)
