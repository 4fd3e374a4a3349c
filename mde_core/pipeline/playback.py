"""Runs the pipeline over a recording, and stops where going on could give nothing."""

from collections import Counter

from mde_core.io.sources.source import FrameSource, InputFrame
from mde_core.pipeline.estimator import DepthEstimator
from mde_core.pipeline.pipeline import FrameInput, FrameResult, Outcome, Pipeline
from mde_core.utils.errors import CalibrationError, MdeError, ModelError
from mde_core.utils.units import NANOSECONDS
from mde_core.view.calibration_check import MISMATCH

MAX_FAILURES_AT_START = 30  # A model that fails on so many frames, and answers none, is broken.


class Playback:
    """One pass over one source. Call it with each frame in turn, and then call `finish`."""

    def __init__(
        self, estimator: DepthEstimator, source: FrameSource, zero_shot: bool = False
    ) -> None:
        estimator.reset()
        self._pipeline, self._source = Pipeline(estimator, zero_shot), source
        card = estimator.card
        if not source.calibrated and estimator.ct_scaler and not card.scope:
            raise CalibrationError(
                f"{source.path} has no calibration, and localization needs the camera: give "
                "--camera YAML, or --fov DEG"
            )
        if not source.calibrated and card.needs_calibration:
            raise CalibrationError(
                f"{source.path} has no calibration, and the model needs the camera: give "
                "--camera YAML, or --fov DEG"
            )
        self.counts: Counter[Outcome] = Counter()
        self.first_failure = ""  # Names the frame and the cause.
        self.mismatch: str | None = None  # The first refusal for a calibration that does not fit.

    def __call__(self, item: InputFrame) -> FrameResult:
        if item.restarts and not item.header:  # Two recordings were joined in a video file.
            self._pipeline.restart()
        result = self._pipeline.process(
            item.header.stamp / NANOSECONDS if item.header else None,
            lambda: FrameInput(item.rgb, item.calibration, item.tracking, item.time),
            lambda frame: frame.depth,  # The latency includes the full-size depth, as it does live.
        )
        self.counts[result.outcome] += 1
        if (result.rejection or "").startswith(MISMATCH):
            self.mismatch = self.mismatch or result.rejection
        if result.error:
            self._check(result.outcome, result.error, f"{self._source.path}, frame {item.name}")
        return result

    def finish(self) -> None:
        """Raise if the model has failed and has answered no frame."""
        if self.counts["failed"] and not self.counts["answered"]:
            raise ModelError(self.first_failure)

    def require_fitting_calibration(self) -> None:
        """Raise if the calibration did not fit some frame, and none was answered."""
        if self.mismatch and not self.counts["answered"]:
            raise CalibrationError(self.mismatch)

    def _check(self, outcome: Outcome, error: Exception, where: str) -> None:
        if not isinstance(error, MdeError):
            raise error  # Such as a lack of memory, which the command line reports as such.
        if outcome == "failed":
            self.first_failure = self.first_failure or f"{where}: {error}"
            if self.counts["failed"] >= MAX_FAILURES_AT_START:
                self.finish()
        # A bag's camera may change. A fault before any answer is in the set-up, and will not pass.
        elif not (self._source.is_bag and self.counts["answered"]):
            raise type(error)(f"{where}: {error}") from error
