"""Refits a lens with the board free to bow and to stretch, which OpenCV takes to be impossible.

A sheet that sags by 2% of its width moves the focal length by about 3%, and still fits to a
fraction of a pixel. Views do not know where on the board they lie, so each gets a shape of its own.
"""

from dataclasses import replace

import cv2
import numpy as np

from mde_core.calibration.boards import Sighting
from mde_core.calibration.fit import Fit
from mde_core.geometry.camera import Camera
from mde_core.utils.arrays import Array
from mde_core.utils.errors import CalibrationError

STEPS, NUDGE = 12, 1e-6
PER_VIEW = 10  # A turn, a shift, three curvatures and a stretch.


def refit_bent(fit: Fit, views: list[Sighting]) -> tuple[Camera, float]:
    """The camera, and its error at the corners in pixels. By Levenberg-Marquardt."""
    problem = _Problem(fit, views)
    values, damping = problem.start, 1e-4
    misses = problem.misses(values)
    for _ in range(STEPS):
        slopes = np.nan_to_num(problem.slopes(values))
        normal = slopes.T @ slopes
        damped = normal + damping * np.diag(normal.diagonal() + 1e-9)
        tried = values - np.linalg.solve(damped, slopes.T @ misses)
        if (new := problem.misses(tried)) @ new < misses @ misses:
            values, misses, damping = tried, new, damping / 10
        else:
            damping *= 10
    return problem.camera(values), float(np.sqrt(2 * np.square(misses).mean()))


class _Problem:
    """Its values are the matrix, the lens's coefficients, and then each view's."""

    def __init__(self, fit: Fit, views: list[Sighting]) -> None:
        self._camera = camera = fit.camera
        self._views, self._seen = views, np.vstack([view.pixels for view in views])
        self._owners = np.repeat(np.arange(len(views)), [view.pixels.size for view in views])
        own = np.pad(fit.poses, ((0, 0), (0, PER_VIEW - 6)))
        shared = [camera.fx, camera.fy, camera.cx, camera.cy, *camera.lens.coefficients]
        self._shared, self.start = len(shared), np.append(shared, own)
        # The coefficients that the fit left at zero stay there.
        self._free = [index for index, value in enumerate(shared) if value]

    def camera(self, values: Array) -> Camera:
        fx, fy, cx, cy, *coefficients = values[: self._shared].tolist()
        lens = replace(self._camera.lens, coefficients=tuple(coefficients))
        return replace(self._camera, fx=fx, fy=fy, cx=cx, cy=cy, lens=lens)

    def misses(self, values: Array) -> Array:
        points = []
        for view, own in zip(
            self._views, values[self._shared :].reshape(-1, PER_VIEW), strict=True
        ):
            x, y = (view.squares - view.squares.mean(axis=0)).T
            change = np.stack([own[9] * x, -own[9] * y, own[6:9] @ [x * x, x * y, y * y]], axis=1)
            board = np.pad(view.squares, ((0, 0), (0, 1))) + change
            points.append(board @ cv2.Rodrigues(own[:3])[0].T + own[3:6])
        try:
            return (self.camera(values).project(np.vstack(points)) - self._seen).ravel()
        except CalibrationError:  # A step too long for any lens.
            return np.full(self._seen.size, np.nan)

    def slopes(self, values: Array) -> Array:
        here, table = self.misses(values), np.zeros((len(self._owners), len(values)))

        def slope(nudged: int | slice) -> Array:
            moved = values.copy()
            moved[nudged] += NUDGE
            return (self.misses(moved) - here) / NUDGE

        for index in self._free:
            table[:, index] = slope(index)
        # A corner depends on one view only, so all views are nudged at once.
        for first in range(self._shared, self._shared + PER_VIEW):
            columns = first + PER_VIEW * self._owners
            table[np.arange(len(table)), columns] = slope(slice(first, None, PER_VIEW))
        return table
