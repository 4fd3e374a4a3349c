"""Fits one lens model to views of a board, with OpenCV."""

from dataclasses import dataclass, replace
from typing import Literal

import cv2
import numpy as np

from mde_core.calibration.boards import BoardView
from mde_core.geometry.camera import Camera
from mde_core.geometry.lens import Lens
from mde_core.utils.arrays import Array, length
from mde_core.utils.errors import CalibrationError

Family = Literal["pinhole", "fisheye"]
STOP = (cv2.TERM_CRITERIA_EPS | cv2.TERM_CRITERIA_COUNT, 40, 1e-7)


@dataclass(frozen=True)
class LensModel:
    """A kind of lens, and how many of its coefficients are fitted."""

    family: Family
    terms: int  # Radial coefficients.


# The simplest first.
LENS_MODELS = (
    LensModel("fisheye", 2),
    LensModel("pinhole", 2),
    LensModel("fisheye", 4),
    LensModel("pinhole", 3),
)


@dataclass(frozen=True)
class LensFit:
    model: LensModel
    camera: Camera
    residuals: list[Array]  # For each view, each corner's reprojection error in pixels.
    poses: Array  # For each view, the board's rotation vector and translation.

    @property
    def error(self) -> float:
        """The RMS reprojection error, in pixels."""
        return float(np.sqrt(np.square(np.concatenate(self.residuals)).mean()))

    @property
    def median_residual(self) -> float:
        return float(np.median(np.concatenate(self.residuals)))


def fit_lens(views: list[BoardView], model: LensModel, start: Camera) -> LensFit | None:
    """LensFit a lens from the matrix of `start`. Return None if that does not converge."""
    boards = [np.pad(view.squares, ((0, 0), (0, 1))) for view in views]
    solve = _fisheye if model.family == "fisheye" else _pinhole
    try:
        matrix, lens, rotations, translations = solve(
            boards, [v.pixels for v in views], model.terms, start
        )
        (fx, _, cx), (_, fy, cy), _ = matrix.tolist()
        camera = replace(start, fx=fx, fy=fy, cx=cx, cy=cy, lens=lens)
    except (cv2.error, CalibrationError):
        return None
    residuals = []
    for view, board, rotation, translation in zip(
        views, boards, rotations, translations, strict=True
    ):
        expected = camera.project(board @ cv2.Rodrigues(rotation)[0].T + translation.ravel())
        # NaN marks corners that lie past where the polynomial folds back.
        residuals.append(np.nan_to_num(length(expected - view.pixels), nan=start.height))
    poses = np.hstack([np.reshape(rotations, (-1, 3)), np.reshape(translations, (-1, 3))])
    return LensFit(model, camera, residuals, poses)


Solution = tuple[Array, Lens, list[Array], list[Array]]


def _fisheye(boards: list[Array], pixels: list[Array], terms: int, start: Camera) -> Solution:
    names = ["USE_INTRINSIC_GUESS", "RECOMPUTE_EXTRINSIC", "FIX_SKEW"]
    names += [f"FIX_K{n}" for n in range(terms + 1, 5)]
    # OpenCV 4 has its own values for these, and 5 shares the pinhole's.
    home = cv2.fisheye if hasattr(cv2.fisheye, "CALIB_FIX_SKEW") else cv2
    _, matrix, coefficients, rotations, translations = cv2.fisheye.calibrate(
        [each[None] for each in boards],
        [each[None] for each in pixels],
        (start.width, start.height),
        start.matrix,
        np.zeros(4),
        flags=sum(getattr(home, f"CALIB_{name}") for name in names),
        criteria=STOP,
    )
    return (
        matrix,
        Lens("equidistant", tuple(coefficients.ravel().tolist())),
        rotations,
        translations,
    )


def _pinhole(boards: list[Array], pixels: list[Array], terms: int, start: Camera) -> Solution:
    _, matrix, coefficients, rotations, translations = cv2.calibrateCamera(
        [each.astype(np.float32) for each in boards],
        [each.astype(np.float32) for each in pixels],
        (start.width, start.height),
        start.matrix,
        np.zeros(5),
        flags=cv2.CALIB_USE_INTRINSIC_GUESS | cv2.CALIB_FIX_K3 * (terms < 3),
        criteria=STOP,
    )
    return matrix, Lens("plumb_bob", tuple(coefficients.ravel().tolist())), rotations, translations
