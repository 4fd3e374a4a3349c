"""Fits one lens model to views of a board, with OpenCV."""

from dataclasses import dataclass, replace
from typing import Literal

import cv2
import numpy as np

from mde_core.calibration.boards import Sighting
from mde_core.geometry.camera import Camera
from mde_core.geometry.lens import Lens
from mde_core.utils.arrays import Array, length
from mde_core.utils.errors import CalibrationError

Family = Literal["pinhole", "fisheye"]
STOP = (cv2.TERM_CRITERIA_EPS | cv2.TERM_CRITERIA_COUNT, 40, 1e-7)


@dataclass(frozen=True)
class Form:
    family: Family
    terms: int  # Radial coefficients.


# The simplest first.
FORMS = (Form("fisheye", 2), Form("pinhole", 2), Form("fisheye", 4), Form("pinhole", 3))


@dataclass(frozen=True)
class Fit:
    form: Form
    camera: Camera
    misses: list[Array]  # For each view, the pixels by which each corner is missed.
    poses: Array  # For each view, the board's rotation vector and shift.

    @property
    def error(self) -> float:
        return float(np.sqrt(np.square(np.concatenate(self.misses)).mean()))

    @property
    def usual_miss(self) -> float:
        return float(np.median(np.concatenate(self.misses)))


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
    misses = []
    for view, board, turn, shift in zip(views, boards, turns, shifts, strict=True):
        expected = camera.project(board @ cv2.Rodrigues(turn)[0].T + shift.ravel())
        # NaN marks corners that lie past where the polynomial folds back.
        misses.append(np.nan_to_num(length(expected - view.pixels), nan=start.height))
    poses = np.hstack([np.reshape(turns, (-1, 3)), np.reshape(shifts, (-1, 3))])
    return Fit(form, camera, misses, poses)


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
