"""Feeds the node 1080p at 30 Hz for half an hour, with a fault every 20 s (docs/performance.md)."""

import argparse
import itertools
import os
import re
import signal
import subprocess
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header

from mde_core import Camera, FieldOfView
from mde_core.io.messages import fields
from mde_core.io.messages.images import decode_camera_info
from mde_core.runtime.pattern import tube_pattern
from mde_ros.messages import stamp_of, to_message
from mde_ros.process import executor_for, ros_process

RATE, FAULT_SECONDS, GOOD_SECONDS = 30, 3.0, 17.0
NAMESPACE = f"/soak_{os.getpid()}"
IN_NAMESPACE = ["--ros-args", "-r", f"__ns:={NAMESPACE}"]


def camera_of(width: int, height: int, degrees: float) -> Camera:
    return FieldOfView(degrees).camera(width, height, (width / 2, height / 2), height)


@cache
def frames_of(width: int, height: int) -> list[Image]:
    pictures = (tube_pattern(width, height, phase, True) for phase in range(6))
    return [to_message(Header(), fields.image(rgb)) for rgb in pictures]


class Theatre(Node):
    """The camera, a consumer of depth, and a lifecycle manager."""

    def __init__(self) -> None:
        super().__init__("theatre", namespace=NAMESPACE)
        self.clock = 10**12
        self.sent: dict[int, tuple[float, Camera]] = {}
        self.answers: list[tuple[float, float, float]] = []  # Sent, status heard, ms in the node.
        self.arrivals: list[tuple[float, float]] = []  # Sent, depth heard.
        self.diagnoses: list[tuple[float, str]] = []
        self.mislabelled = self.failed = 0
        self._images = self._infos = None
        self.plug_in(camera_of(1920, 1080, 110))
        self.create_subscription(Image, "depth", self._on_depth, 3)
        self.create_subscription(CameraInfo, "depth/camera_info", self._on_info, 30)
        self.create_subscription(DiagnosticArray, "depth/status", self._on_status, 300)
        self.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 10)
        self.manager = self.create_client(ChangeState, "depth_node/change_state")

    def plug_in(self, camera: Camera, reliability=ReliabilityPolicy.RELIABLE) -> None:
        for publisher in filter(None, (self._images, self._infos)):
            self.destroy_publisher(publisher)
        self.camera, qos = camera, QoSProfile(depth=3, reliability=reliability)
        self._images = self.create_publisher(Image, "image_raw", qos)
        self._infos = self.create_publisher(CameraInfo, "camera_info", 3)

    def stream(self, seconds: float, rate=RATE, frames=None, calibrated=True) -> None:
        camera, due = self.camera, time.monotonic()
        frames, end = frames or frames_of(camera.width, camera.height), due + seconds
        content = fields.camera_info(camera) if calibrated else fields.uncalibrated(1920, 1080)
        info = to_message(Header(), content)
        for frame in itertools.cycle(frames):
            time.sleep(max(due - time.monotonic(), 0))
            if (now := time.monotonic()) > end:
                return
            self.clock += 10**9 // RATE
            frame.header.stamp.sec, frame.header.stamp.nanosec = divmod(self.clock, 10**9)
            info.header, self.sent[self.clock] = frame.header, (now, camera)
            self._images.publish(frame)
            self._infos.publish(info)
            due = max(due + 1 / rate, now)

    def _on_depth(self, message: Image) -> None:
        sent, camera = self.sent[stamp_of(message)]
        self.mislabelled += (message.width, message.height) != (camera.width, camera.height)
        self.arrivals.append((sent, time.monotonic()))

    def _on_info(self, message: CameraInfo) -> None:
        self.mislabelled += decode_camera_info(message) != self.sent[stamp_of(message)][1]

    def _on_status(self, message: DiagnosticArray) -> None:
        values = {pair.key: pair.value for pair in message.status[0].values}
        self.failed += values["outcome"] == "failed"
        if values["outcome"] == "answered":
            sent = self.sent[stamp_of(message)][0]
            self.answers.append((sent, time.monotonic(), float(values["latency_ms"])))

    def _on_diagnostics(self, message: DiagnosticArray) -> None:
        if message.status[0].name.startswith(NAMESPACE):
            self.diagnoses.append((time.monotonic(), message.status[0].message))


def faults(theatre: Theatre, bystander: subprocess.Popen) -> dict[str, tuple[Callable, str]]:
    """Each one's action, and what diagnostics must say of it, if anything."""
    usual, (black, cut) = theatre.camera, (frames_of.__wrapped__(1920, 1080)[:1] for _ in "ab")
    np.frombuffer(black[0].data, np.uint8)[:] = 0
    del cut[0].data[-1000:]

    def other_camera() -> None:
        theatre.plug_in(camera_of(1280, 720, 90), ReliabilityPolicy.BEST_EFFORT)
        theatre.stream(FAULT_SECONDS)
        theatre.plug_in(usual)

    def other_calibration() -> None:
        theatre.camera = camera_of(1920, 1080, 125)
        theatre.stream(FAULT_SECONDS)
        theatre.camera = usual

    def loop() -> None:
        theatre.clock -= 100 * 10**9 - 1
        theatre.stream(FAULT_SECONDS)

    def stall() -> None:
        bystander.send_signal(signal.SIGCONT)
        theatre.stream(1)
        bystander.send_signal(signal.SIGSTOP)
        theatre.stream(FAULT_SECONDS - 1)

    def deactivate() -> None:
        for step in (Transition.TRANSITION_DEACTIVATE, Transition.TRANSITION_ACTIVATE):
            theatre.manager.call_async(ChangeState.Request(transition=Transition(id=step)))
            theatre.stream(FAULT_SECONDS * (step == Transition.TRANSITION_DEACTIVATE))

    return {
        "The camera stops": (lambda: time.sleep(FAULT_SECONDS), "no images"),
        "Another camera: size, QoS and lens": (other_camera, ""),
        "Another calibration": (other_calibration, ""),
        "No calibration": (lambda: theatre.stream(FAULT_SECONDS, calibrated=False), "uncalibrated"),
        "Frames as fast as they can be sent": (
            lambda: theatre.stream(FAULT_SECONDS, 10 * RATE),
            "twice as fast",
        ),
        "Cut frames": (lambda: theatre.stream(FAULT_SECONDS, frames=cut), "data holds"),
        "Black frames": (lambda: theatre.stream(FAULT_SECONDS, frames=black), "refused"),
        "Stamps jump back": (loop, ""),
        "A subscriber stalls": (stall, ""),
        "Deactivated": (deactivate, "inactive"),
    }


@contextmanager
def running(*words: object) -> Iterator[subprocess.Popen]:
    with subprocess.Popen([sys.executable, *map(str, words), *IN_NAMESPACE]) as process:
        try:
            yield process
        finally:
            process.kill()


def memory_mb(process: subprocess.Popen) -> float:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.findall(r"VmRSS:\s*(\d+)", status)[0]) * 1024 / 1e6


def soak(theatre: Theatre, minutes: float, stop: threading.Event) -> None:
    subscriber = Path(__file__).with_name("stalling_subscriber.py")
    with running("-m", "mde_ros.depth_node") as node, running(subscriber) as bystander:
        theatre.stream(8)
        bystander.send_signal(signal.SIGSTOP)
        plan, memory, spans = faults(theatre, bystander), [], defaultdict(list)
        for name in itertools.islice(itertools.cycle(plan), round(minutes * 3)):
            start = time.monotonic()
            plan[name][0]()
            spans[name].append((start, time.monotonic()))
            theatre.stream(GOOD_SECONDS)
            if stop.is_set() or node.poll() is not None:
                sys.exit(f"stopped early; the node's exit status is {node.returncode}")
            memory.append(memory_mb(node))
    report(theatre, plan, spans, memory)


def report(theatre: Theatre, plan: dict, spans: dict, memory: list[float]) -> None:
    sent, heard, node_ms = np.array(theatre.answers).T
    print("| Fault | Times | Named within, s | Depth back within, s |\n|---|---|---|---|")
    for name, times in spans.items():
        said = np.array([at for at, text in theatre.diagnoses if plan[name][1] in text] + [np.inf])
        named = max(said[said > start][0] - start for start, _ in times)
        back = max(heard[sent >= end][0] - end for _, end in times)
        print(f"| {name} | {len(times)} | {f'{named:.2f}' * bool(plan[name][1])} | {back:.2f} |")
    every = np.array([span for times in spans.values() for span in times])

    def is_calm(at: np.ndarray) -> np.ndarray:
        """From a second after each fault to the next."""
        during = (at[:, None] >= every[:, 0]) & (at[:, None] < every[:, 1] + 1)
        return (at > every.min()) & ~during.any(axis=1)

    left, arrived = np.array(theatre.arrivals).T
    for what, at, ms in (
        ("in the node", sent, node_ms),
        ("end to end", left, 1e3 * (arrived - left)),
    ):
        for when, chosen in (("all frames", at > every.min()), ("between faults", is_calm(at))):
            print(
                "{}, {}: {:.1f} ms median, {:.1f} ms p99".format(
                    what, when, *np.percentile(ms[chosen], [50, 99])
                )
            )
    offered = is_calm(np.array([at for at, _ in theatre.sent.values()])).sum()
    print(f"answered between faults: {is_calm(sent).sum()} of {offered}")
    print(f"under a wrong calibration or size: {theatre.mislabelled}; failed: {theatre.failed}")
    # The first round of faults is the warm-up.
    warm, *later = memory[min(len(plan), len(memory)) - 1 :]
    print(f"memory: {warm:.0f} MB when warm, at most {max(later, default=warm):.0f} MB after")
    print("after each round:", *(f"{mb:.0f}" for mb in memory[len(plan) - 1 :: len(plan)]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    minutes = parser.parse_args().minutes
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    with ros_process() as stop, executor_for(theatre := Theatre()) as executor:
        done = threading.Event()

        def spin() -> None:
            while not done.is_set():
                executor.spin_once(timeout_sec=0.1)

        (spinner := threading.Thread(target=spin)).start()
        try:
            soak(theatre, minutes, stop)
        finally:
            done.set()
            spinner.join()


if __name__ == "__main__":
    main()
