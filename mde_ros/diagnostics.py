"""Says once a second how the node is doing, on /diagnostics and, for problems, in the log."""

import statistics
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import get_args

from diagnostic_msgs.msg import DiagnosticArray
from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from std_msgs.msg import Header

from mde_core.io.messages import fields
from mde_core.pipeline.pipeline import FrameResult, Outcome
from mde_core.pipeline.scale_tally import scale_warning
from mde_ros.messages import to_message

PERIOD, CHECKS = 1.0, 4  # A new problem is reported at the next check, not the next period.
REPEAT_IN_LOG = 10.0  # Seconds.
OUTCOMES = ("received", *get_args(Outcome))


@dataclass(frozen=True)
class NodeStatus:
    """What the node knows beyond the frame counts."""

    summary: str
    warnings: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    values: dict[str, object] = field(default_factory=dict)


@dataclass
class Period:
    """The frames between two reports."""

    start: float = field(default_factory=time.monotonic)
    counts: Counter[str] = field(default_factory=Counter)
    reasons: dict[str, str] = field(default_factory=dict)  # The latest for each outcome.
    latencies_ms: list[float] = field(default_factory=list)


class FrameCounter:
    """Counts frames by outcome. Two threads add to it, and it is read once a period."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._totals: Counter[str] = Counter()
        self._period = Period()

    def add_received(self) -> None:
        with self._lock:
            self._period.counts["received"] += 1

    def add(self, result: FrameResult, has_ct: bool = False) -> None:
        note = scale_warning(result.frame.scale, has_ct) if result.frame else ""
        with self._lock:
            self._period.counts[result.outcome] += 1
            self._period.reasons[result.outcome] = result.rejection or note
            if result.outcome == "answered":
                self._period.latencies_ms.append(result.latency_ms)

    def close_period(self) -> tuple[Period, dict[str, object]]:
        """What happened since the last call, and the figures for diagnostics."""
        with self._lock:
            period, self._period = self._period, Period()
        self._totals += period.counts
        seconds = max(self._period.start - period.start, 1e-3)
        latencies = period.latencies_ms or [float("nan")]
        return period, {
            "input_hz": f"{period.counts['received'] / seconds:.1f}",
            "output_hz": f"{period.counts['answered'] / seconds:.1f}",
            "latency_ms": f"{statistics.median(latencies):.1f}",
            "max_latency_ms": f"{max(latencies):.1f}",
            **{f"frames_{outcome}": self._totals[outcome] for outcome in OUTCOMES},
        }


class Diagnostics:
    def __init__(self, node: Node, counter: FrameCounter, status: Callable[[], NodeStatus]) -> None:
        self._node, self._counter, self._status = node, counter, status
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._logged = ("", 0.0)
        self._checks, self._known = 0, 0
        # A steady clock runs while sim time is paused.
        node.create_timer(
            PERIOD / CHECKS, self._check, clock=Clock(clock_type=ClockType.STEADY_TIME)
        )

    @contextmanager
    def reporting_from_thread(self) -> Iterator[None]:
        """Reports from a thread, during a job that holds up the executor and its timer."""
        done = threading.Event()

        def report() -> None:
            while not done.wait(PERIOD):
                self._report(self._status())

        thread = threading.Thread(target=report, name="diagnostics")
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    def _check(self) -> None:
        status, self._checks = self._status(), self._checks + 1
        known, self._known = self._known, len(status.warnings + status.errors)
        if self._checks >= CHECKS or self._known > known:
            self._checks = 0
            self._report(status)

    def _report(self, status: NodeStatus) -> None:
        period, figures = self._counter.close_period()
        reasons = period.reasons
        errors = status.errors + _explained(reasons, "failed")
        warnings = status.warnings + _explained(reasons, "refused")
        if reasons.get("dropped") not in status.warnings:
            warnings += _explained(reasons, "dropped")
        if period.counts["skipped"] > period.counts["received"] / 2:
            warnings.append("frames skipped: they come over twice as fast as the model answers")
        if note := reasons.get("answered"):
            warnings.append(note)
        problems = "; ".join(errors + warnings)
        level = fields.ERROR if errors else fields.WARN if warnings else fields.OK
        header = Header(stamp=self._node.get_clock().now().to_msg())
        name = f"{self._node.get_namespace().rstrip('/')}/{self._node.get_name()}"
        text, values = problems or status.summary, status.values | figures
        self._publisher.publish(to_message(header, fields.diagnostics(name, level, text, values)))
        self._log(problems, bool(errors), status.summary)

    def _log(self, problems: str, is_error: bool, summary: str) -> None:
        last, when = self._logged
        now, logger = time.monotonic(), self._node.get_logger()
        if problems == last and (not problems or now - when < REPEAT_IN_LOG):
            return
        self._logged = (problems, now)
        if is_error:
            logger.error(problems)
        elif problems:
            logger.warning(problems)
        else:
            logger.info(summary)


def _explained(reasons: dict[str, str], outcome: str) -> list[str]:
    return [f"frames {outcome}: {reasons[outcome]}"] if outcome in reasons else []
