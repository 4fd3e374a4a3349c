"""The lifecycle node: bronchoscope frames in, metric depth out (docs/node.md)."""

import os
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from typing import Any

from lifecycle_msgs.srv import ChangeState
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn

from mde_core.geometry.camera import Calibration
from mde_core.geometry.pose_buffer import HandEye
from mde_core.io.messages.topics import GEOMETRY, NAMESPACE
from mde_core.pipeline.ct_scaler import UNNAMED
from mde_core.pipeline.estimator import DepthEstimator
from mde_core.pipeline.pipeline import Pipeline
from mde_core.utils.errors import MdeError
from mde_core.utils.memory import release_freed_memory
from mde_core.utils.progress import Throttled
from mde_ros.diagnostics import Diagnostics, FrameCounter, NodeStatus
from mde_ros.inputs import Inputs, takes_rectified
from mde_ros.localization_outputs import LocalizationOutputs
from mde_ros.localization_worker import LocalizationWorker
from mde_ros.outputs import Outputs
from mde_ros.parameters import Parameters
from mde_ros.process import executor_for, ros_process
from mde_ros.worker import Worker


@dataclass(frozen=True)
class _Configured:
    pipeline: Pipeline
    calibration: Calibration | None  # None leaves it to camera_info.
    hand_eye: HandEye
    outputs: Outputs
    localization_outputs: LocalizationOutputs | None  # With a CT.


class DepthNode(LifecycleNode):
    def __init__(
        self, namespace: str = NAMESPACE, stop: threading.Event | None = None, **options: Any
    ) -> None:
        """Setting `stop` gives up an engine's build. The node sets it if it cannot go on."""
        super().__init__("depth_node", namespace=namespace, **options)
        self._stop_asked = stop or threading.Event()
        self._loading = ""
        self._configured: _Configured | None = None
        self._inputs: Inputs | None = None
        self._worker: Worker | None = None
        self._localization: LocalizationWorker | None = None
        self._while_active = ExitStack()
        self._failure = ""
        self.is_stuck = False  # The worker could not be stopped, so the process must end.
        self._counter = FrameCounter()
        self._parameter_set = Parameters(self, lambda: self._configured is not None, options)
        self._diagnostics = Diagnostics(self, self._counter, self._status)
        for service in self.services:
            if service.srv_type is ChangeState:
                service.callback = partial(self._change_state_if_valid, service.callback)

    def autostart(self) -> None:
        """Configure and activate, unless a lifecycle manager is to do it."""
        if not self._parameter_set.settings.autostart:
            return
        for transition in (self.trigger_configure, self.trigger_activate):
            if transition() != TransitionCallbackReturn.SUCCESS:
                if self._stop_asked.is_set():
                    return
                raise MdeError(f"could not start: {self._failure}")

    def on_configure(self, state: LifecycleState) -> TransitionCallbackReturn:
        try:
            settings = self._parameter_set.settings
            calibration = settings.calibration(takes_rectified(self))
            hand_eye = settings.extrinsics()
            settings.pose_source(hand_eye)  # It refuses frames that could give no poses.
            pipeline = Pipeline(self._load())
            scaler = pipeline.estimator.ct_scaler
            in_ct = LocalizationOutputs(self, scaler.ct) if scaler else None
        except Exception as error:  # rclpy would swallow it without a word.
            self._failure = str(error)
            return TransitionCallbackReturn.FAILURE
        self._failure = ""
        release_freed_memory()  # Preparing a CT takes far more than using it.
        self._configured = _Configured(pipeline, calibration, hand_eye, Outputs(self), in_ct)
        self.get_logger().info(pipeline.estimator.describe())
        if scaler and (reason := scaler.ct.unnamed_because):
            self.get_logger().warning(f"{UNNAMED}: {reason}")
        self.get_logger().info(f"calibration: {self._calibration_source()}")
        self.get_logger().info("research software, not a medical device")
        return super().on_configure(state)

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        assert self._configured is not None
        configured, parameters = self._configured, self._parameter_set
        result = super().on_activate(state)
        configured.pipeline.restart()
        settings = parameters.settings
        poses = settings.pose_source(configured.hand_eye)
        scaler, in_ct = configured.pipeline.estimator.ct_scaler, configured.localization_outputs
        if scaler and in_ct:
            in_ct.publish_airway()
            localization = LocalizationWorker(scaler, in_ct)
            self._localization = self._while_active.enter_context(closing(localization))
        worker = Worker(
            configured.pipeline,
            configured.outputs,
            self._counter,
            lambda: parameters.settings,
            poses,
            self._localization,
        )
        self._worker = self._while_active.enter_context(closing(worker))
        transport, card = settings.image_transport, configured.pipeline.estimator.card
        inputs = Inputs(self, transport, configured.calibration, card, poses, worker.submit)
        self._inputs = self._while_active.enter_context(closing(inputs))
        return result

    def on_deactivate(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._stop()
        return super().on_deactivate(state)

    def on_cleanup(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._release()
        return TransitionCallbackReturn.SUCCESS

    on_shutdown = on_error = on_cleanup

    def destroy_node(self) -> None:
        self._release()
        super().destroy_node()

    def _change_state_if_valid(
        self, change: Callable[..., Any], request: Any, response: Any
    ) -> Any:
        """rclpy raises for a transition that the state does not have, which would end the node."""
        try:
            return change(request, response)
        except RuntimeError as error:
            self.get_logger().warning(f"transition refused: {error}")
            return response

    def _load(self) -> DepthEstimator:
        settings, log = self._parameter_set.settings, Throttled(self.get_logger().info)

        def progress(text: str) -> None:
            if self._stop_asked.is_set():
                raise MdeError("stopped")
            self._loading = text
            log(text)

        self._loading = "loading the model"
        try:
            with self._diagnostics.reporting_from_thread():
                return DepthEstimator.load(
                    settings.model,
                    settings.backend,
                    settings.framing(),
                    progress,
                    settings.ct_file(),
                    settings.steady,
                    settings.scale_factor,
                )
        finally:
            self._loading = ""

    def _stop(self) -> None:
        self._while_active.close()
        if any(each and each.is_running for each in (self._worker, self._localization)):
            self.is_stuck = True
            self._stop_asked.set()
        self._inputs = self._worker = self._localization = None

    def _release(self) -> None:
        self._stop()
        if self._configured is not None:
            self._configured.outputs.close()
            if self._configured.localization_outputs:
                self._configured.localization_outputs.close()
        self._configured = None

    def _calibration_source(self) -> str:
        settings = self._parameter_set.settings
        if settings.fov_deg:
            return f"a rough one, from fov_deg {settings.fov_deg:g}"
        tied = self._configured is not None and self._configured.pipeline.estimator.card.scope
        topic = self.resolve_topic_name("camera_info")
        return settings.camera_file or (f"{topic}, or else the model's own" if tied else topic)

    def _status(self) -> NodeStatus:
        if loading := self._loading:
            values: dict[str, object] = {"state": "configuring", "progress": loading}
            return NodeStatus(
                "configuring", [f"no depth yet: {loading.partition(':')[0]}"], values=values
            )
        state = self._state_machine.current_state[1]
        if self._configured is None:
            errors = [f"could not configure: {self._failure}"] if self._failure else []
            return NodeStatus(state, errors=errors, values={"state": state})
        estimator = self._configured.pipeline.estimator
        values = {
            "state": state,
            "model": estimator.card.name,
            "uncertainty": "given" if estimator.card.uncertainty else "none: the model gives none",
            "backend": estimator.backend.name,
            "precision": estimator.card.precision,
            "device": estimator.backend.device,
            "scale_source": self._parameter_set.settings.scale_in_force(),
            "steady": str(estimator.steady).lower(),
            "scale_factor": estimator.scale_factor,
            "calibration": self._calibration_source(),
        }
        if self._inputs is None or self._worker is None:
            return NodeStatus(state, values=values)
        outputs, localization = self._configured.outputs, self._localization
        summary = "active" if localization or outputs.wanted() else "idle: no subscriber"
        missing = self._inputs.missing(outputs.wanted(GEOMETRY))
        warnings = missing + outputs.problems() + self._worker.slow()
        errors = self._worker.stuck()
        if localization:
            warnings, errors = warnings + localization.warnings(), errors + localization.errors()
            values |= localization.values()
        return NodeStatus(summary, warnings, errors, values)


def run(stop: threading.Event) -> None:
    with ros_process(stop):
        node = DepthNode(stop=stop)
        with executor_for(node) as executor:
            node.autostart()
            while not stop.is_set():
                executor.spin_once(timeout_sec=0.1)
        if node.is_stuck:
            # An ordinary exit would wait for the backend's own threads.
            print(
                "depth_node: the model never answered its last frame", file=sys.stderr, flush=True
            )
            os._exit(1)
