"""What only a log's motion shows. Rows are `tx ty tz qx qy qz qw`, in any unit."""

import numpy as np

from mde_core.utils.arrays import Array, length

FEWEST_ROWS, LONGEST_STRIDE = 60, 10
JUMP = 20  # In usual steps.


def placeholders(poses: Array) -> Array:
    """Return which rows hold the identity that some trackers write for a tool that they miss.

    A log that really starts at the origin, or passes it, has other rows close by.
    """
    is_identity = ~poses[:, :6].any(axis=1)
    others = poses[~is_identity & np.isfinite(poses[:, 0]), :3]
    steps = length(np.diff(others, axis=0))
    is_apart = steps.any() and length(others).min() > JUMP * np.median(steps[steps > 0])
    return np.asarray(is_identity & is_apart)


def seems_w_first(poses: Array) -> bool:
    """Whether the rows move far more like a scope if their quaternions are read as wxyz.

    A scope moves mostly along its shaft, which is one axis of the sensor however that is mounted.
    """
    poses = poses[np.isfinite(poses[:, 0])]
    if len(poses) < FEWEST_ROWS:
        return False
    stride = min(len(poses) // 20, LONGEST_STRIDE)
    steps, quaternions = poses[stride:, :3] - poses[:-stride, :3], poses[:-stride, 3:]
    as_written, turned = (_off_axis(steps, np.roll(quaternions, shift, 1)) for shift in (0, -1))
    return as_written > 2 * turned + 0.1


def _off_axis(steps: Array, quaternions: Array) -> float:
    """Return the share of the way that is not along the sensor's main axis of travel."""
    from scipy.spatial.transform import Rotation

    own = Rotation.from_quat(quaternions).inv().apply(steps)
    scatter = np.linalg.eigvalsh(own.T @ (own / np.maximum(length(own), 1e-12)[:, None]))
    return float(scatter[:-1].sum() / max(scatter.sum(), 1e-12))
