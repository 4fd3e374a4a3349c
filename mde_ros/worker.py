"""The worker thread. The newest frame wins, so the executor never blocks and no queue grows."""

import time
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import Header

from mde_core.geometry.camera import Calibration
from mde_core.geometry.pose_buffer import PoseBuffer
from mde_core.geometry.transform_tree import TransformTree
from mde_core.io.messages.images import decode_image
from mde_core.pipeline.outputs import topics
from mde_core.pipeline.pipeline import FrameInput, FrameResult, Pipeline
from mde_core.utils.files.bit_depth import BitDepth
from mde_core.view.frame import DepthFrame
from mde_ros.diagnostics import FrameCounter
from mde_ros.localization_worker import LocalizationWorker
from mde_ros.messages import seconds_of
from mde_ros.newest import NewestJobThread
from mde_ros.outputs import Outputs
from mde_ros.parameters import Settings

Frame: TypeAlias = Image | CompressedImage
# Seconds that a frame may take before the model counts as stuck. A large ViT takes 10 on a CPU.
FIRST_TIMEOUT, MIN_TIMEOUT, TIMEOUT_FACTOR, STOP_GRACE = 60.0, 1.5, 5, 5.0
POSE_WAIT = 0.005  # A pose with the frame's own stamp may come just after it.
SKIPPED = FrameResult("skipped", rejection="a newer frame arrived first")


class Job(NamedTuple):
    """A frame that waits for the worker."""

    message: Frame
    calibration: Callable[[], Calibration | None]
    arrival: float  # Seconds, on `time.monotonic`'s clock.


class Worker:
    """Runs the pipeline on the newest frame, and publishes each frame's outputs and status."""

    def __init__(
        self,
        pipeline: Pipeline,
        outputs: Outputs,
        counter: FrameCounter,
        settings: Callable[[], Settings],
        poses: PoseBuffer | TransformTree | None,
        localization: LocalizationWorker | None = None,
    ) -> None:
        self._poses, self._localization = poses, localization
        self._pipeline, self._outputs, self._counter = pipeline, outputs, counter
        self._settings = settings
        self._timeout = FIRST_TIMEOUT
        self._bit_depth = BitDepth()
        self._thread = NewestJobThread[Job]("depth", self._work)

    def submit(self, message: Frame, calibration: Callable[[], Calibration | None]) -> None:
        self._counter.add_received()
        if not (self._localization or self._outputs.wanted()):
            return
        if overtaken := self._thread.submit(Job(message, calibration, time.monotonic())):
            self._report(overtaken.message, SKIPPED)

    def close(self) -> None:
        self._thread.close(self._timeout + STOP_GRACE)

    @property
    def is_running(self) -> bool:
        return self._thread.is_running

    def slow(self) -> list[str]:
        is_first = self._timeout == FIRST_TIMEOUT
        is_late = MIN_TIMEOUT < self._thread.busy_for < self._timeout
        return ["waiting for the model's first answer"] * (is_first and is_late)

    def stuck(self) -> list[str]:
        if self.is_running and self._thread.busy_for < self._timeout:
            return []
        return ["the model has stopped answering; restart the node if this lasts"]

    def _work(self, job: Job) -> None:
        self._report(job.message, self._process(job))

    def _process(self, job: Job) -> FrameResult:
        stamp = seconds_of(job.message)

        def read() -> FrameInput:
            rgb = decode_image(job.message, self._bit_depth)
            tracking = self._poses.at(stamp, POSE_WAIT) if self._poses else None
            return FrameInput(rgb, job.calibration(), tracking, stamp)

        def publish(frame: DepthFrame) -> None:
            self._outputs.publish(self._header(job.message), frame, self._settings().style())

        result = self._pipeline.process(stamp, read, publish, job.arrival)
        if result.outcome == "answered":
            self._timeout = max(MIN_TIMEOUT, TIMEOUT_FACTOR * result.latency_ms / 1e3)
        return result

    def _report(self, message: Frame, result: FrameResult) -> None:
        self._counter.add(result, has_ct=self._localization is not None)
        self._outputs.publish_status(self._header(message), topics.status(result))
        if self._localization:
            self._localization.submit(self._header(message), result)

    def _header(self, message: Frame) -> Header:
        frame_id = self._settings().frame_id or message.header.frame_id
        return Header(stamp=message.header.stamp, frame_id=frame_id)
