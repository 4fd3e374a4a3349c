"""Runs the player and the node as processes of their own, and listens to them from this one."""

import json
import math
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, KeyValue
from geometry_msgs.msg import PoseWithCovarianceStamped
from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, Image

from mde_core.io.dds.localhost import PEER_VARIABLES, RANGE
from mde_core.io.messages.topics import CT_POSE, CT_STATUS
from mde_core.utils.errors import MdeError
from mde_ros.messages import stamp_of
from mde_ros.process import executor_for, ros_process

START_TIMEOUT = 30.0
# Time for the last frames to come through.
DRAIN = 0.5


@dataclass(frozen=True)
class TrackingResult:
    pose_hz: float
    tracking: float  # The share of the camera's frames whose status says so.
    ct_scaled: float  # The share of the answered frames.
    pose_ms: float  # The median, from the camera's stamp to this process.

    def __str__(self) -> str:
        return (
            f"  poses         {self.pose_hz:.1f} Hz, {self.pose_ms:.1f} ms median end to end\n"
            f"  tracking      {self.tracking:.1%} of frames; {self.ct_scaled:.1%} of the depth has "
            "the CT's scale"
        )


@dataclass(frozen=True)
class TrialResult:
    input_hz: float
    output_hz: float
    answered: float  # The share of the camera's frames.
    node_ms: tuple[float, float]  # Median and 95th percentile, from arrival to published.
    end_to_end_ms: tuple[float, float]  # From the camera's stamp to this process.
    node_cpu_ms: float  # For each frame, on all of the node's threads.
    first_depth_s: float
    peak_memory_mb: float
    tracking: TrackingResult | None  # With a CT.

    def __str__(self) -> str:
        spread = "{:.1f} ms median, {:.1f} ms at the 95th percentile".format
        return (
            f"  rate          {self.output_hz:.1f} Hz out of {self.input_hz:.1f} Hz in, "
            f"{self.answered:.1%} answered\n"
            f"  in the node   {spread(*self.node_ms)}\n"
            f"  end to end    {spread(*self.end_to_end_ms)}\n"
            f"  node's CPU    {self.node_cpu_ms:.1f} ms a frame, with DDS\n"
            f"  first depth   {self.first_depth_s:.2f} s after the node's start\n"
            f"  node's memory {self.peak_memory_mb:.0f} MB at its peak"
        ) + (f"\n{self.tracking}" if self.tracking else "")


class Listener(Node):
    """Notes when each frame was sent, and when its depth and its pose arrived."""

    def __init__(self, namespace: str) -> None:
        super().__init__("listener", namespace=namespace)
        self.sent: list[int] = []
        self.arrived: dict[int, int] = {}
        self.node_ms: dict[int, float] = {}
        self.ct_scaled: set[int] = set()
        self.states: dict[int, str] = {}
        self.pose_arrived: dict[int, int] = {}
        self.last_problem = "no frame reached the node"
        self.last_configuring = -math.inf
        # The player sends one of these for each frame, and they cost nothing to hear.
        self.create_subscription(
            CameraInfo, "camera_info", lambda info: self.sent.append(stamp_of(info)), 100
        )
        self.create_subscription(Image, "depth", self.on_depth, 5)
        self.create_subscription(DiagnosticArray, "depth/status", self._on_status, 100)
        self.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 10)
        self.create_subscription(PoseWithCovarianceStamped, CT_POSE, self.on_pose, 100)
        self.create_subscription(DiagnosticArray, CT_STATUS, self._on_state, 100)

    def on_pose(self, message: PoseWithCovarianceStamped) -> None:
        self.pose_arrived[stamp_of(message)] = time.time_ns()

    def _on_state(self, message: DiagnosticArray) -> None:
        self.states[stamp_of(message)] = _values(message)["state"]

    def on_depth(self, message: Image) -> None:
        self.arrived[stamp_of(message)] = time.time_ns()

    def _on_diagnostics(self, message: DiagnosticArray) -> None:
        for status in message.status:
            is_ours = status.name.startswith(f"{self.get_namespace()}/")
            if is_ours and KeyValue(key="state", value="configuring") in status.values:
                self.last_configuring = time.monotonic()

    def _on_status(self, message: DiagnosticArray) -> None:
        values = _values(message)
        if values["outcome"] == "answered":
            self.node_ms[stamp_of(message)] = float(values["latency_ms"])
            if values["scale_source"] == "ct":
                self.ct_scaled.add(stamp_of(message))
        else:
            self.last_problem = message.status[0].message


def _values(message: DiagnosticArray) -> dict[str, str]:
    return {pair.key: pair.value for pair in message.status[0].values}


AnyListener = TypeVar("AnyListener", bound=Listener)


def run_trial(
    make_listener: type[AnyListener], player: list[str], node: dict[str, str], seconds: float
) -> tuple[TrialResult, AnyListener]:
    """`player` holds the player's arguments, and `node` the node's parameters."""
    _stay_on_this_machine()
    namespace = f"/trial_{os.getpid()}"
    node_arguments = ["--ros-args", "-r", f"__ns:={namespace}"]
    for name, value in node.items():
        # Values are read as YAML, so quoting keeps them strings.
        node_arguments += ["-p", f"{name}:={json.dumps(value, ensure_ascii=False)}"]
    with ros_process() as stop, ExitStack() as stack:
        listener = make_listener(namespace)
        executor = stack.enter_context(executor_for(listener))
        children: dict[str, subprocess.Popen[bytes]] = {}

        def spin_until(done: Callable[[], object], timeout: float) -> bool:
            deadline = time.monotonic() + timeout
            while not done() and time.monotonic() < deadline:
                executor.spin_once(timeout_sec=0.05)
                if stop.is_set():
                    raise KeyboardInterrupt
                for name, child in children.items():
                    if child.poll() is not None:
                        raise MdeError(f"the {name} stopped; its reason is above")
            return bool(done())

        arguments = ["--loop", "--restamp", "--namespace", namespace, *player]
        children["player"] = stack.enter_context(_child("mde_ros.player", arguments))
        spin_until(lambda: listener.count_publishers(f"{namespace}/camera_info"), START_TIMEOUT)
        launched = time.time_ns()
        children["node"] = process = stack.enter_context(
            _child("mde_ros.depth_node", node_arguments)
        )
        while not spin_until(lambda: listener.arrived and listener.node_ms, START_TIMEOUT):
            # Building an engine can take minutes.
            if time.monotonic() - listener.last_configuring > START_TIMEOUT:
                raise MdeError(f"no depth came: {listener.last_problem}")
        start, cpu_before = time.time_ns(), _cpu_seconds(process.pid)
        spin_until(lambda: False, seconds)
        end, cpu = time.time_ns(), _cpu_seconds(process.pid) - cpu_before
        spin_until(lambda: False, DRAIN)
        memory = _peak_memory_mb(process.pid)
    return _result(listener, launched, range(start, end), cpu, memory), listener


def _result(
    listener: Listener, launched: int, window: range, cpu: float, memory: float
) -> TrialResult:
    sent = [stamp for stamp in listener.sent if stamp in window]
    answered = [stamp for stamp in sent if stamp in listener.arrived and stamp in listener.node_ms]
    if not answered:
        raise MdeError(f"no depth came: {listener.last_problem}")

    def spread(values: list[float]) -> tuple[float, float]:
        return float(np.median(values)), float(np.percentile(values, 95))

    seconds = len(window) / 1e9
    delays = [(at - stamp) / 1e6 for stamp, at in listener.pose_arrived.items() if stamp in window]
    tracking = TrackingResult(
        pose_hz=len(delays) / seconds,
        tracking=sum(listener.states.get(stamp) == "tracking" for stamp in sent) / len(sent),
        ct_scaled=len(listener.ct_scaled.intersection(answered)) / len(answered),
        pose_ms=float(np.median(delays)) if delays else math.nan,
    )
    return TrialResult(
        input_hz=len(sent) / seconds,
        output_hz=len(answered) / seconds,
        answered=len(answered) / len(sent),
        node_ms=spread([listener.node_ms[stamp] for stamp in answered]),
        end_to_end_ms=spread([(listener.arrived[stamp] - stamp) / 1e6 for stamp in answered]),
        node_cpu_ms=1e3 * cpu / len(answered),
        first_depth_s=(min(listener.arrived.values()) - launched) / 1e9,
        peak_memory_mb=memory,
        tracking=tracking if listener.states else None,
    )


def _stay_on_this_machine() -> None:
    os.environ[RANGE] = "LOCALHOST"
    # Every ROS 2 comes with it, and it is the middleware that can be held to loopback.
    os.environ["RMW_IMPLEMENTATION"] = "rmw_fastrtps_cpp"
    for name in PEER_VARIABLES:
        os.environ.pop(name, None)


@contextmanager
def _child(module: str, arguments: list[str]) -> Iterator["subprocess.Popen[bytes]"]:
    with subprocess.Popen([sys.executable, "-m", module, *arguments], stdout=sys.stderr) as process:
        try:
            yield process
        finally:
            process.terminate()


def _cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def _peak_memory_mb(pid: int) -> float:
    return (
        int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) * 1024 / 1e6
    )
