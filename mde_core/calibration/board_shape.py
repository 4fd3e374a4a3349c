"""Refits a lens with the board free to bow and to stretch, which OpenCV takes to be impossible.

A sheet that sags by 2% of its width moves the focal length by about 3%, and still fits to a
fraction of a pixel. Views do not know where on the board they lie, so each gets a shape of its own.
"""

from dataclasses import replace

import cv2
import numpy as np

from mde_core.calibration.boards import BoardView
from mde_core.calibration.fit import LensFit
from mde_core.geometry.camera import Camera
from mde_core.utils.arrays import Array

MAX_STEPS = 30
PER_VIEW = 10  # A rotation vector, a translation, three curvatures and a stretch.


def refit_with_board_shape(fit: LensFit, views: list[BoardView]) -> tuple[Camera, float]:
    """Return the refitted camera, and its RMS reprojection error in pixels."""
    from scipy.optimize import least_squares  # Slow to load, and `mde --help` loads this module.

    problem = _Problem(fit, views)
    solution = least_squares(
        problem.residuals,
        problem.start,
        jac_sparsity=problem.sparsity(),
        x_scale="jac",
        ftol=1e-4,
        max_nfev=MAX_STEPS,
        tr_options={"atol": 1e-8, "btol": 1e-8, "maxiter": 2000, "regularize": False},
    )
    return problem.camera(solution.x), float(np.sqrt(2 * np.square(solution.fun).mean()))


class _Problem:
    """Its parameters are the camera's free intrinsics, and then PER_VIEW for each view."""

    def __init__(self, fit: LensFit, views: list[BoardView]) -> None:
        self._camera = camera = fit.camera
        self._views, self._seen = views, np.vstack([view.pixels for view in views])
        matrix = [camera.fx, camera.fy, camera.cx, camera.cy]
        self._intrinsics = np.array([*matrix, *camera.lens.coefficients])
        # The coefficients that the fit left at zero stay there.
        self._free = np.flatnonzero(self._intrinsics)
        self._shared = len(self._free)
        per_view = np.pad(fit.poses, ((0, 0), (0, PER_VIEW - 6)))
        self.start = np.append(self._intrinsics[self._free], per_view)

    def camera(self, values: Array) -> Camera:
        intrinsics = self._intrinsics.copy()
        intrinsics[self._free] = values[: self._shared]
        fx, fy, cx, cy, *coefficients = intrinsics.tolist()
        lens = replace(self._camera.lens, coefficients=tuple(coefficients))
        return replace(self._camera, fx=fx, fy=fy, cx=cx, cy=cy, lens=lens)

    def residuals(self, values: Array) -> Array:
        """Return each corner's reprojection error in x and y, in pixels."""
        points = []
        for view, own in zip(
            self._views, values[self._shared :].reshape(-1, PER_VIEW), strict=True
        ):
            x, y = (view.squares - view.squares.mean(axis=0)).T
            change = np.stack([own[9] * x, -own[9] * y, own[6:9] @ [x * x, x * y, y * y]], axis=1)
            board = np.pad(view.squares, ((0, 0), (0, 1))) + change
            points.append(board @ cv2.Rodrigues(own[:3])[0].T + own[3:6])
        projected = self.camera(values).project(np.vstack(points))
        # NaN marks corners that lie past where the polynomial folds back.
        return np.nan_to_num(projected - self._seen, nan=self._camera.height).ravel()

    def sparsity(self) -> Array:
        """Return the Jacobian's pattern: a corner depends on the intrinsics and on its own view."""
        sizes = [view.pixels.size for view in self._views]
        own_view = np.eye(len(sizes), dtype=bool).repeat(sizes, axis=0).repeat(PER_VIEW, axis=1)
        return np.pad(own_view, ((0, 0), (self._shared, 0)), constant_values=True)
