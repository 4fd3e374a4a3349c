"""A pose log's rows as they were written, and the poses that its matrices stand for."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mde_core.geometry.pose import MIRRORED, ROTATION_TOLERANCE, WORLD_FRAME
from mde_core.utils.arrays import Array


class LogError(ValueError):
    """A fault in a pose log. Its reader adds the file's name."""

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line


@dataclass(frozen=True)
class Log:
    """A log's N rows, before units and gaps are settled. A value that the log lacks is NaN."""

    lines: Array  # Each row's line in the file.
    times: Array | None
    values: Array  # In each row a position and a quaternion xyzw, or a matrix of 12 or 16 numbers.
    unit: str | None = None
    time_unit: str | None = None
    parent_frame: str = WORLD_FRAME
    is_order_assumed: bool = False  # Nothing says that the quaternion ends with w.


def choose_tool(tools: Sequence[str], wanted: str | None) -> int:
    """The index of the only tool, or of the one whose name is or holds `wanted`."""
    names, part = [tool.casefold() for tool in tools], (wanted or "").casefold()
    found = [index for index, name in enumerate(names) if part in name]
    if wanted:
        starting = [index for index in found if names[index].startswith(part)]
        found = [index for index in found if names[index] == part] or starting or found
    if len(found) != 1:
        problem = f"no single tool is called {wanted!r}" if wanted else "it holds several tools"
        raise LogError(f"{problem}; give --pose-tool one of: {', '.join(tools[:40])}")
    return found[0]


def poses_of_matrices(values: Array, lines: Array) -> Array:
    """Rows of 12 or 16 finite numbers, by rows or by columns, as `tx ty tz qx qy qz qw`."""
    from scipy.spatial.transform import Rotation

    matrices = values.reshape(len(values), -1, 4)
    if values.shape[1] == 16:
        by_columns = matrices.transpose(0, 2, 1)
        if _has_affine_row(by_columns).sum() > _has_affine_row(matrices).sum():
            matrices = by_columns
        _require(
            _has_affine_row(matrices), lines, "the matrix has no last row or column of 0 0 0 1"
        )
    elif not _is_orthonormal(matrices[:, :, :3]).any():
        _require(
            ~_is_orthonormal(values[:, :9].reshape(-1, 3, 3)),
            lines,
            "the rotation could be written by rows or by columns; say which with --pose-columns, "
            "such as 'r11 r21 r31 r12 r22 r32 r13 r23 r33 tx ty tz' for columns",
        )
    rotations = matrices[:, :3, :3]
    _require(_is_orthonormal(rotations), lines, "the matrix is scaled or sheared, so it is no pose")
    _require(np.linalg.det(rotations) > 0, lines, MIRRORED)
    return np.column_stack([matrices[:, :3, 3], Rotation.from_matrix(rotations).as_quat()])


def _require(holds: Array, lines: Array, problem: str) -> None:
    if not holds.all():
        raise LogError(problem, int(lines[np.argmin(holds)]))


def _has_affine_row(matrices: Array) -> Array:
    return np.asarray(np.abs(matrices[:, 3] - (0, 0, 0, 1)).max(axis=1) < 1e-6)


def _is_orthonormal(rotations: Array) -> Array:
    errors = np.abs(rotations @ rotations.transpose(0, 2, 1) - np.eye(3))
    return np.asarray(errors.max(axis=(1, 2)) < ROTATION_TOLERANCE)
