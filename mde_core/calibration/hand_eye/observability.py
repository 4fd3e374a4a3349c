"""Finds what the motion has left undetermined, and gives it a safe value.

Without a turn there is no lever arm to see. Turns about one axis hide the lever arm along it, and
travel along a straight line hides the rotation about that line.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag
from scipy.spatial.transform import Rotation

from mde_core.calibration.hand_eye.fit import TURN, Estimate, Fit
from mde_core.utils.arrays import Array
from mde_core.utils.errors import InputError
from mde_core.utils.units import MM

# Standard errors past which a value says less than a default would.
UNOBSERVABLE_ANGLE, UNOBSERVABLE_LENGTH = np.radians(10.0), 5 * MM
SIGNIFICANT = 3.0  # Standard errors.
AXES = ("the picture's x axis", "the picture's y axis", "the optical axis")


@dataclass(frozen=True)
class Unobservable:
    """The undetermined directions, each a row of unit length in the optical frame."""

    turns: Array
    shifts: Array

    @classmethod
    def of(cls, fit: Fit) -> "Unobservable":
        """The fit's log must be in metres."""
        estimate = fit.estimate
        variances, axes = np.linalg.eigh(fit.covariance[TURN, TURN])
        turns = axes.T[variances > UNOBSERVABLE_ANGLE**2]
        if len(turns) > 1:
            raise InputError("the motion does not determine the rotation; advance, steer and roll")
        variances, axes = np.linalg.eigh(fit.position_covariance)
        # A long lever arm that is roughly known is still far better than none.
        lengths = estimate.position @ estimate.rotation @ axes
        bounds = np.maximum(UNOBSERVABLE_LENGTH, np.abs(lengths) / SIGNIFICANT)
        return cls(turns, axes.T[variances > bounds**2])

    @property
    def rows(self) -> Array:
        """The directions as steps of a fit."""
        return np.asarray(block_diag(self.turns, self.shifts, np.empty((0, 3))))

    def made_safe(self, estimate: Estimate) -> Estimate:
        """Take the least rotation and the shortest lever arm among those that fit alike."""
        rotation = Rotation.from_matrix(estimate.rotation)
        for axis in self.turns:
            quaternion = rotation.as_quat()
            twist = 2 * np.arctan2(quaternion[:3] @ axis, quaternion[3])
            rotation = rotation * Rotation.from_rotvec(-twist * axis)
        hidden = self.shifts @ estimate.rotation.T
        position = estimate.position - estimate.position @ hidden.T @ hidden
        return replace(estimate, rotation=rotation.as_matrix(), position=position)

    def describe(self) -> tuple[str, ...]:
        """Say what is undetermined, what stands in for it, and which motion would show it."""
        notes = [
            f"the rotation about {_name(axis)}: it is left unturned, which holds only while the "
            "scope goes straight. Steer the tip"
            for axis in self.turns
        ]
        if len(self.shifts) == 3:
            notes.append("the lever arm: it is left at 0. Steer the tip and roll the scope")
        else:
            notes += [
                f"the lever arm along {_name(axis)}: it is left at 0. Turn about another axis"
                for axis in self.shifts
            ]
        return tuple(notes)


def _name(axis: Array) -> str:
    nearest = int(np.abs(axis).argmax())
    if abs(axis[nearest]) > 0.95:
        return AXES[nearest]
    return "({:.2f}, {:.2f}, {:.2f}) in the optical frame".format(*axis)
