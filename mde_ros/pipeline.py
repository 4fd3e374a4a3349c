"""The worker thread. The newest frame wins, so the executor never blocks and no queue grows."""

import threading
import time
from collections.abc import Callable
from typing import TypeAlias

from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import Header

from mde_core.camera import Calibration
from mde_core.errors import CalibrationError, InputError
from mde_core.estimator import DepthEstimator
from mde_core.io.messages import decode_image
from mde_core.motion.track import PoseTrack
from mde_core.outputs import topics
from mde_ros.messages import seconds_of
from mde_ros.outputs import Outputs
from mde_ros.parameters import Settings
from mde_ros.tally import Tally

Frame: TypeAlias = Image | CompressedImage
POSE_WAIT = 0.005  # A pose with the frame's own stamp may come just after it.


class Pipeline:
    def __init__(
        self,
        estimator: DepthEstimator,
        outputs: Outputs,
        tally: Tally,
        settings: Callable[[], Settings],
        calibration: Callable[[], Calibration | None],
        track: PoseTrack | None,
    ) -> None:
        self._track = track
        self._estimator, self._outputs, self._tally = estimator, outputs, tally
        self._settings, self._calibration = settings, calibration
        self._changed = threading.Condition()
        self._waiting: tuple[Frame, float] | None = None
        self._closed = False
        self._last_stamp = (0, 0)
        self._thread = threading.Thread(target=self._work, name="depth", daemon=True)
        self._thread.start()

    def submit(self, message: Frame) -> None:
        self._tally.count("received")
        if not self._outputs.wanted():
            return
        with self._changed:
            overtaken, self._waiting = self._waiting, (message, time.monotonic())
            self._changed.notify()
        if overtaken:
            self._report(overtaken[0], "skipped", "a newer frame arrived first")

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()
        self._thread.join()

    def _work(self) -> None:
        while (job := self._next_job()) is not None:
            message, arrival = job
            try:
                self._answer(message, arrival)
            except (CalibrationError, InputError) as error:
                self._report(message, "dropped", str(error))
            except Exception as error:  # The next frame may work, and diagnostics show ERROR.
                self._report(message, "failed", f"{type(error).__name__}: {error}")

    def _next_job(self) -> tuple[Frame, float] | None:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._closed)
            job, self._waiting = self._waiting, None
            return None if self._closed else job

    def _answer(self, message: Frame, arrival: float) -> None:
        calibration, header = self._calibration(), self._header(message)
        stamp = (header.stamp.sec, header.stamp.nanosec)
        if stamp < self._last_stamp:
            self._estimator.reset()  # A bag has looped, or another has begun.
        self._last_stamp = stamp
        rgb = decode_image(message)
        tracking = self._track.at(seconds_of(header), POSE_WAIT) if self._track else None
        frame = self._estimator(rgb, calibration, tracking)
        self._outputs.publish(header, frame, self._settings().style())
        if frame.refusal:
            self._report(message, "refused", frame.refusal)
            return
        latency_ms = (time.monotonic() - arrival) * 1e3
        self._tally.count("answered", frame.scale.note, latency_ms)
        self._outputs.publish_status(header, topics.answered(latency_ms, frame.scale))

    def _report(self, message: Frame, outcome: str, reason: str) -> None:
        self._tally.count(outcome, reason)
        self._outputs.publish_status(self._header(message), topics.unanswered(outcome, reason))

    def _header(self, message: Frame) -> Header:
        frame_id = self._settings().frame_id or message.header.frame_id
        return Header(stamp=message.header.stamp, frame_id=frame_id)
