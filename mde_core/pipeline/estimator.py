"""Estimates a frame's depth: preprocessing, the network, and the scale from poses."""

from pathlib import Path
from threading import RLock

import numpy as np

from mde_core.geometry.camera import Calibration
from mde_core.geometry.optics import border_difference, lens_difference
from mde_core.geometry.pose import Tracking
from mde_core.odometry.scaler import MotionScaler
from mde_core.runtime.backend import Backend
from mde_core.runtime.choice import describe, load_backend
from mde_core.utils.arrays import MAX_SIDE, Array
from mde_core.utils.errors import CalibrationError, InputError, ModelError
from mde_core.utils.progress import Progress
from mde_core.view.content.framing import Framing
from mde_core.view.frame import DepthFrame, Scale
from mde_core.view.model_view import ModelView
from mde_core.view.preprocessing import Preprocessor

MIN_SIDE = 16
ANGLE_SLACK = 1.0  # In degrees. The border is only known to a pixel or two.


class DepthEstimator:
    """Metric depth for one stream of frames. Without poses, only the border carries over.

    Calls from several threads take turns.
    """

    def __init__(self, backend: Backend, framing: Framing | None = None) -> None:
        self.backend = backend
        self.card = card = backend.card
        lens = card.scope.camera if card.scope else None
        self._preprocess = Preprocessor(card.input_size, framing or Framing(), card.view, lens)
        self._lock = RLock()
        self.reset()

    @classmethod
    def load(
        cls,
        path: str | Path | None = None,
        backend: str = "auto",
        framing: Framing | None = None,
        progress: Progress | None = None,
    ) -> "DepthEstimator":
        """Load a model file, or the bundled model. `progress` reports an engine's build."""
        return cls(load_backend(path, backend, progress), framing)

    def describe(self) -> str:
        return f"{self.card.describe()}. Backend: {describe(self.backend)}"

    def reset(self) -> None:
        """Forget the frames seen so far."""
        with self._lock:
            self._preprocess.reset()
            self.restart()

    def restart(self) -> None:
        """Forget the frames seen so far, but remember whether the camera has been zoomed."""
        with self._lock:
            self._preprocess.restart()
            self._scaled = MotionScaler()

    def __call__(
        self, rgb: Array, camera: Calibration | None = None, tracking: Tracking | None = None
    ) -> DepthFrame:
        """Estimate the depth of an H x W x 3 uint8 RGB frame. `tracking` gives it its pose."""
        _check_frame(rgb)
        if not isinstance(camera, Calibration | None):
            raise InputError(f"give Camera.from_yaml(path) or FieldOfView(degrees), not {camera!r}")
        if not isinstance(tracking, Tracking | None):
            raise InputError(
                f"give the pose as Tracking(seconds, pose), not as {type(tracking).__name__}"
            )
        with self._lock:
            frame = self._estimate(rgb, camera)
            return frame if tracking is None or frame.refusal else self._scaled(frame, tracking)

    def _estimate(self, rgb: Array, camera: Calibration | None) -> DepthFrame:
        ready = self._preprocess(rgb, camera)
        view, card = ready.view, self.card
        if ready.refusal:
            nothing = np.full(view.rays.shape[1:], np.nan, np.float32)
            deviation = nothing if card.uncertainty else None
            return DepthFrame(rgb, view, nothing, card.farthest, ready.refusal, Scale(), deviation)
        self._check_scope(view, camera is not None)
        outputs = self.backend(ready.image, view.rays)
        if not all(np.isfinite(each).all() for each in outputs):
            raise ModelError("the model's output is not finite")
        if not card.uncertainty:
            return DepthFrame(rgb, view, outputs[0], card.farthest)
        depth, shape, scale, *_ = outputs  # The recognition outputs may follow.
        return DepthFrame(
            rgb, view, depth, card.farthest, None, Scale(deviation=float(scale)), shape
        )

    def _check_scope(self, view: ModelView, calibrated: bool) -> None:
        if scope := self.card.scope:
            # With no calibration, only the border tells where the model's own lens lies.
            difference = (
                lens_difference(view.camera, scope.camera)
                if calibrated
                else border_difference(view.optics, scope)
            )
            if difference:
                raise CalibrationError(
                    f"this is not the scope that the model learnt on: {difference}; check the "
                    "calibration, the crop and the mask, or adapt the model to this scope"
                )
        narrowest, widest = self.card.fov_deg
        if not narrowest - ANGLE_SLACK <= view.degrees <= widest + ANGLE_SLACK:
            raise CalibrationError(
                f"by its calibration the picture spans {view.degrees:.0f} degrees, and this model "
                f"serves {narrowest:.0f} to {widest:.0f}; check the calibration and the crop"
            )


def _check_frame(rgb: Array) -> None:
    if not isinstance(rgb, np.ndarray) or rgb.dtype != np.uint8 or rgb.shape[2:] != (3,):
        found = f"{rgb.dtype} {rgb.shape}" if isinstance(rgb, np.ndarray) else type(rgb).__name__
        raise InputError(f"a frame must be an H x W x 3 uint8 RGB array, not {found}")
    height, width = rgb.shape[:2]
    if min(height, width) < MIN_SIDE or max(height, width) > MAX_SIDE:
        raise InputError(
            f"the frame is {width}x{height}; sides must be {MIN_SIDE} to {MAX_SIDE} px"
        )
