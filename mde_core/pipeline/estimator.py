"""Estimates a frame's depth: preprocessing, the network, and the scale from a CT or poses."""

import math
from dataclasses import replace
from numbers import Real
from pathlib import Path
from threading import RLock
from typing import cast

import numpy as np

from mde_core.geometry.camera import Calibration, FieldOfView
from mde_core.geometry.optics import border_difference, lens_difference
from mde_core.geometry.pose import Tracking
from mde_core.odometry.scaler import MotionScaler
from mde_core.pipeline.ct_scaler import CtScaler, read_ct
from mde_core.pipeline.inference import Inference
from mde_core.runtime.backend import Backend
from mde_core.runtime.choice import describe, load_backend
from mde_core.utils.arrays import MAX_SIDE, Array
from mde_core.utils.errors import CalibrationError, InputError
from mde_core.utils.progress import Progress
from mde_core.view.content.framing import Framing
from mde_core.view.frame import DepthFrame, Scale
from mde_core.view.model_view import ModelView
from mde_core.view.preprocessing import Preprocessor

MIN_SIDE = 16
ANGLE_SLACK = 1.0  # In degrees. The border is only known to a pixel or two.
GUESSED_FOV = 0.12  # How far off a field of view may be that was not calibrated, as a share of it.
MIN_SCALE_FACTOR, MAX_SCALE_FACTOR = 0.1, 10.0


def check_scale_factor(factor: object) -> None:
    """Refuse what cannot be the size of a patient over that which the model assumes."""
    is_number = isinstance(factor, Real) and not isinstance(factor, bool)
    if not (is_number and MIN_SCALE_FACTOR <= cast(float, factor) <= MAX_SCALE_FACTOR):
        raise InputError(
            f"the scale factor must be a number from {MIN_SCALE_FACTOR:g} to "
            f"{MAX_SCALE_FACTOR:g}, not {factor!r}"
        )


class DepthEstimator:
    """Metric depth for one stream of frames. Frames with no time share only the border.

    Calls from several threads take turns.
    """

    def __init__(
        self,
        backend: Backend,
        framing: Framing | None = None,
        steady: bool = True,
        scale_factor: float = 1.0,
    ) -> None:
        """With `steady`, frames that have times share one scale, averaged over the way travelled.

        `scale_factor` multiplies the model's scale, for a patient of known size.
        """
        check_scale_factor(scale_factor)
        self.backend, self.steady, self.scale_factor = backend, steady, float(scale_factor)
        self.card = card = backend.card
        lens = card.scope.camera if card.scope else None
        framing = framing or Framing()
        self._preprocess = Preprocessor(card.input_size, framing, card.view, lens)
        self._threshold = framing.screening_threshold
        self._lock = RLock()
        self.ct_scaler: CtScaler | None = None
        self.reset()

    @classmethod
    def load(
        cls,
        path: str | Path | None = None,
        backend: str = "auto",
        framing: Framing | None = None,
        progress: Progress | None = None,
        ct: str | Path | None = None,
        steady: bool = True,
        scale_factor: float = 1.0,
    ) -> "DepthEstimator":
        """Load a model file, or the bundled model. `progress` reports an engine's build.

        `ct` is the patient's airway, as a mask or a mesh. With it, each frame has a `localization`,
        and its depth has the CT's scale while the scope is tracked.
        """
        check_scale_factor(scale_factor)
        if ct is not None and progress:
            progress("preparing the CT and the model")
        # First, so that a wrong file does not wait for an engine's build.
        airway = None if ct is None else read_ct(ct)
        estimator = cls(load_backend(path, backend, progress), framing, steady, scale_factor)
        estimator.ct_scaler = CtScaler(airway) if airway else None
        return estimator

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
            self._scaled = MotionScaler(self.steady)
            if self.ct_scaler:
                self.ct_scaler.restart()

    def __call__(
        self,
        rgb: Array,
        camera: Calibration | None = None,
        tracking: Tracking | None = None,
        seconds: float | None = None,
    ) -> DepthFrame:
        """Estimate the depth of an H x W x 3 uint8 RGB frame. `tracking` gives it its pose.

        A steady scale needs the frame's time, in `seconds` or in `tracking`. So does a CT, unless
        frames come at 30 Hz.
        """
        _check_frame(rgb)
        if not isinstance(camera, Calibration | None):
            raise InputError(f"give Camera.from_yaml(path) or FieldOfView(degrees), not {camera!r}")
        if not isinstance(tracking, Tracking | None):
            raise InputError(
                f"give the pose as Tracking(seconds, pose), not as {type(tracking).__name__}"
            )
        if seconds is None:
            seconds = tracking.seconds if tracking else None
        elif not (isinstance(seconds, Real) and math.isfinite(seconds)):
            raise InputError(f"a frame's time must be a number of seconds, not {seconds!r}")
        with self._lock:
            own = self._estimate(rgb, camera)
            frame = self._scaled(own, tracking, seconds)
            if self.ct_scaler:
                frame = self.ct_scaler(frame if frame.refusal else own, frame, seconds, tracking)
        if self.scale_factor != 1 and frame.scale.source == "model":
            note = "; ".join(
                filter(None, [frame.scale.note, f"scale factor {self.scale_factor:g}"])
            )
            frame = replace(frame, scale=replace(frame.scale, note=note))
        if frame.scale.source == "ct" and isinstance(camera, FieldOfView):
            # The fit to the CT rests on the same angles as the model does.
            frame = replace(frame, scale=_widened(frame.scale))
        return frame

    def _estimate(self, rgb: Array, camera: Calibration | None) -> DepthFrame:
        card, run = self.card, Inference(self.backend, self._threshold)
        ready = self._preprocess(rgb, camera, run.screen if card.recognition else None)
        view, scale = ready.view, Scale()
        if ready.refusal:
            depth = np.full(view.rays.shape[1:], np.nan, np.float32)
            shape = depth if card.uncertainty else None
        else:
            self._check_scope(view, camera is not None)
            outputs = run(ready)
            depth, shape = outputs["depth"], outputs.get("shape_deviation")
            if shape is not None:
                scale = Scale(deviation=float(outputs["scale_deviation"]))
                if card.recognition:  # Earlier models keep the depth that they have always given.
                    depth = _with_open_lumen(depth, shape, scale, card.farthest)
                if isinstance(camera, FieldOfView) and card.needs_calibration:
                    shape, scale = _for_a_guessed_lens(view, shape, scale)
        frame = DepthFrame(
            rgb,
            view,
            depth,
            card.farthest,
            ready.refusal,
            scale,
            shape,
            run.recognition,
            card.recognition,
            view_rgb=ready.image,
        )
        return frame.rescaled(replace(scale, factor=self.scale_factor))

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


def _with_open_lumen(depth: Array, shape: Array, scale: Scale, farthest: float) -> Array:
    """Put a far wall out of range if, within two deviations, it may lie there.

    A lumen fades to black long before the range ends, and the network then settles for a middling
    depth, which a planner would take for an obstacle.
    """
    reach = depth * (1 + 2 * np.hypot(shape, np.float32(scale.deviation)))
    is_open = (depth > farthest / 2) & (reach > farthest)
    return np.where(is_open, np.maximum(depth, np.float32(1.5 * farthest)), depth)


def _for_a_guessed_lens(view: ModelView, shape: Array, scale: Scale) -> tuple[Array, Scale]:
    """Widen both deviations by what a wrong field of view does to the depth.

    The model judges range by the angle that an airway spans, and z is that range times a cosine.
    """
    angle = np.hypot(view.rays[0], view.rays[1]).clip(max=1.4)
    return np.hypot(shape, GUESSED_FOV * angle * np.tan(angle)), _widened(scale)


def _widened(scale: Scale) -> Scale:
    return replace(scale, deviation=math.hypot(scale.deviation or 0, GUESSED_FOV))


def _check_frame(rgb: Array) -> None:
    if not isinstance(rgb, np.ndarray) or rgb.dtype != np.uint8 or rgb.shape[2:] != (3,):
        found = f"{rgb.dtype} {rgb.shape}" if isinstance(rgb, np.ndarray) else type(rgb).__name__
        raise InputError(f"a frame must be an H x W x 3 uint8 RGB array, not {found}")
    height, width = rgb.shape[:2]
    if min(height, width) < MIN_SIDE or max(height, width) > MAX_SIDE:
        raise InputError(
            f"the frame is {width}x{height}; sides must be {MIN_SIDE} to {MAX_SIDE} px"
        )
