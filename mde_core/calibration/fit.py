"""Fits one lens model to views of a board, with OpenCV."""

from dataclasses import dataclass, replace
from typing import Literal

import cv2
import numpy as np

from mde_core.arrays import Array
from mde_core.calibration.boards import Sighting
from mde_core.camera import Camera
from mde_core.errors import CalibrationError
from mde_core.lens import Lens

Family = Literal["pinhole", "fisheye"]
STOP = (cv2.TERM_CRITERIA_EPS | cv2.TERM_CRITERIA_COUNT, 40, 1e-7)


@dataclass(frozen=True)
class Form:
    family: Family
    terms: int  # Radial coefficients.


@dataclass(frozen=True)
class Fit:
    form: Form
    camera: Camera
    errors: Array  # For each view, the root mean square distance to its corners, in pixels.

    @property
    def error(self) -> float:
        return float(np.sqrt(np.square(self.errors).mean()))


def fit_lens(views: list[Sighting], form: Form, start: Camera) -> Fit | None:
    """None if it does not converge from the matrix of `start`."""
    boards = [np.pad(view.squares, ((0, 0), (0, 1))) for view in views]
    solve = _fisheye if form.family == "fisheye" else _pinhole
    try:
        matrix, lens, turns, shifts = solve(boards, [v.pixels for v in views], form.terms, start)
        (fx, _, cx), (_, fy, cy), _ = matrix.tolist()
        camera = replace(start, fx=fx, fy=fy, cx=cx, cy=cy, lens=lens)
    except (cv2.error, CalibrationError):
        return None
    errors = []
    for view, board, turn, shift in zip(views, boards, turns, shifts, strict=True):
        misses = camera.project(board @ cv2.Rodrigues(turn)[0].T + shift.ravel()) - view.pixels
        errors.append(np.sqrt(2 * np.square(misses).mean()))
    # NaN marks corners that lie past where the polynomial folds back.
    return Fit(form, camera, np.nan_to_num(errors, nan=start.height))


Solution = tuple[Array, Lens, list[Array], list[Array]]


def _fisheye(boards: list[Array], pixels: list[Array], terms: int, start: Camera) -> Solution:
    names = ["USE_INTRINSIC_GUESS", "RECOMPUTE_EXTRINSIC", "FIX_SKEW"]
    names += [f"FIX_K{n}" for n in range(terms + 1, 5)]
    # OpenCV 4 has its own values for these, and 5 shares the pinhole's.
    home = cv2.fisheye if hasattr(cv2.fisheye, "CALIB_FIX_SKEW") else cv2
    _, matrix, coefficients, turns, shifts = cv2.fisheye.calibrate(
        [each[None] for each in boards],
        [each[None] for each in pixels],
        (start.width, start.height),
        start.matrix,
        np.zeros(4),
        flags=sum(getattr(home, f"CALIB_{name}") for name in names),
        criteria=STOP,
    )
    return matrix, Lens("equidistant", tuple(coefficients.ravel().tolist())), turns, shifts


def _pinhole(boards: list[Array], pixels: list[Array], terms: int, start: Camera) -> Solution:
    _, matrix, coefficients, turns, shifts = cv2.calibrateCamera(
        [each.astype(np.float32) for each in boards],
        [each.astype(np.float32) for each in pixels],
        (start.width, start.height),
        start.matrix,
        np.zeros(5),
        flags=cv2.CALIB_USE_INTRINSIC_GUESS | cv2.CALIB_FIX_K3 * (terms < 3),
        criteria=STOP,
    )
    return matrix, Lens("plumb_bob", tuple(coefficients.ravel().tolist())), turns, shifts
