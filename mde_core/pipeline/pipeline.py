"""Decides what becomes of each frame. The node, `predict`, `evaluate` and validation all run it."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from mde_core.geometry.camera import Calibration
from mde_core.geometry.clock import Clock
from mde_core.geometry.pose import Tracking
from mde_core.pipeline.estimator import DepthEstimator
from mde_core.utils.arrays import Array
from mde_core.utils.errors import CalibrationError, InputError, MdeError
from mde_core.view.frame import DepthFrame

# As on `depth/status` (docs/node.md). A skipped frame never reached the pipeline.
Outcome = Literal["answered", "refused", "skipped", "dropped", "failed"]


class FrameInput(NamedTuple):
    """The estimator's arguments for one frame. `rgb` is H x W x 3 uint8."""

    rgb: Array
    calibration: Calibration | None = None
    tracking: Tracking | None = None
    seconds: float | None = None


@dataclass(frozen=True)
class FrameResult:
    """What became of one frame."""

    outcome: Outcome
    frame: DepthFrame | None = None  # Only if it was answered, or refused (then all NaN).
    rejection: str | None = None  # Why it was not answered.
    latency_ms: float = math.nan  # Only if it was answered.
    error: Exception | None = None  # What made it dropped or failed.


class Pipeline:
    """Takes the frames of one stream to their results, in the order of their arrival."""

    def __init__(self, estimator: DepthEstimator, zero_shot: bool = False) -> None:
        """A room-scale model is refused, unless `zero_shot` says that its depth is only scored."""
        if not zero_shot:
            estimator.card.require_airway_scale()
        self.estimator = estimator
        self.restart()

    def restart(self) -> None:
        """Begin a new stream from the same camera."""
        self.estimator.restart()
        self._clock = Clock()

    def process(
        self,
        stamp: float | None,
        read: Callable[[], FrameInput],
        deliver: Callable[[DepthFrame], object],
        arrival: float | None = None,
    ) -> FrameResult:
        """Read a frame, estimate its depth and deliver it. An error in any step is an outcome.

        `stamp` is the frame's, in seconds, if it has one. The latency counts from `arrival`, on
        `time.monotonic`'s clock, or else from this call, to the end of `deliver`.
        """
        start = time.monotonic() if arrival is None else arrival
        try:
            if stamp is not None and self._clock.restarts(stamp):
                self.estimator.restart()  # A bag has looped, or another has begun.
            frame = self.estimator(*read())
            deliver(frame)
        except (CalibrationError, InputError) as error:
            return FrameResult("dropped", rejection=str(error), error=error)
        except Exception as error:  # The next frame may work.
            kind = "" if isinstance(error, MdeError) else f"{type(error).__name__}: "
            return FrameResult("failed", rejection=f"{kind}{error}", error=error)
        if frame.refusal:
            return FrameResult("refused", frame, frame.refusal)
        return FrameResult("answered", frame, latency_ms=(time.monotonic() - start) * 1e3)
