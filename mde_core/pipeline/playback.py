"""Runs an estimator over recorded frames as the node runs it over live ones."""

import time
from dataclasses import dataclass

from mde_core.io.sources.source import Input, InputFrame
from mde_core.pipeline.estimator import DepthEstimator
from mde_core.utils.errors import CalibrationError, InputError, MdeError
from mde_core.view.frame import DepthFrame


@dataclass(frozen=True)
class Answer:
    frame: DepthFrame | None  # None if the frame was dropped.
    latency_ms: float
    rejection: str | None = None  # Why it was dropped or refused.

    @property
    def outcome(self) -> str:
        return "dropped" if self.frame is None else "refused" if self.rejection else "answered"


class Playback:
    def __init__(self, estimator: DepthEstimator, source: Input) -> None:
        if not source.calibrated and estimator.card.needs_calibration:
            raise CalibrationError(
                f"{source.path} has no calibration, and the model needs the camera: give "
                "--camera YAML, or --fov DEG"
            )
        estimator.reset()
        self._estimator, self._source = estimator, source
        self._may_drop = False

    def __call__(self, item: InputFrame) -> Answer:
        if item.restarts:
            self._estimator.restart()
        start = time.perf_counter()
        try:
            frame = self._estimator(item.rgb, item.calibration, item.tracking)
            _ = frame.depth
        except MdeError as error:
            if self._may_drop and isinstance(error, CalibrationError | InputError):
                return Answer(None, float("nan"), str(error))
            raise type(error)(f"{self._source.path}, frame {item.name}: {error}") from error
        # A bag's camera may change. A fault before any picture is in the set-up, and will not pass.
        self._may_drop |= self._source.is_bag and frame.refusal is None
        return Answer(frame, (time.perf_counter() - start) * 1e3, frame.refusal)
