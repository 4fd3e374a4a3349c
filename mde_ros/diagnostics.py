"""Says once a second how the node is doing, on /diagnostics and, for problems, in the log."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from diagnostic_msgs.msg import DiagnosticArray
from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from std_msgs.msg import Header

from mde_core.io.messages import fields
from mde_ros.messages import to_message
from mde_ros.tally import Tally

PERIOD, CHECKS = 1.0, 4  # A new problem is reported at the next check, not the next period.
REPEAT_IN_LOG = 10.0


@dataclass(frozen=True)
class Condition:
    """What the node knows beyond the frame counts."""

    summary: str
    warnings: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    values: dict[str, object] = field(default_factory=dict)


class Diagnostics:
    def __init__(self, node: Node, tally: Tally, condition: Callable[[], Condition]) -> None:
        self._node, self._tally, self._condition = node, tally, condition
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._logged = ("", 0.0)
        self._checks, self._known = 0, 0
        # A steady clock runs while sim time is paused.
        node.create_timer(
            PERIOD / CHECKS, self._check, clock=Clock(clock_type=ClockType.STEADY_TIME)
        )

    @contextmanager
    def kept_going(self) -> Iterator[None]:
        """Reports from a thread, during a job that holds up the executor and its timer."""
        done = threading.Event()

        def report() -> None:
            while not done.wait(PERIOD):
                self._report(self._condition())

        thread = threading.Thread(target=report, name="diagnostics")
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    def _check(self) -> None:
        condition, self._checks = self._condition(), self._checks + 1
        known, self._known = self._known, len(condition.warnings + condition.errors)
        if self._checks >= CHECKS or self._known > known:
            self._checks = 0
            self._report(condition)

    def _report(self, condition: Condition) -> None:
        period, figures = self._tally.close_period()
        reasons = period.reasons
        errors = condition.errors + _explained(reasons, "failed")
        warnings = condition.warnings + _explained(reasons, "refused")
        if reasons.get("dropped") not in condition.warnings:
            warnings += _explained(reasons, "dropped")
        if period.counts["skipped"] > period.counts["received"] / 2:
            warnings.append("frames skipped: they come over twice as fast as the model answers")
        if note := reasons.get("answered"):
            warnings.append(f"the scale does not follow the poses: {note}")
        problems = "; ".join(errors + warnings)
        level = fields.ERROR if errors else fields.WARN if warnings else fields.OK
        header = Header(stamp=self._node.get_clock().now().to_msg())
        name = f"{self._node.get_namespace().rstrip('/')}/{self._node.get_name()}"
        text, values = problems or condition.summary, condition.values | figures
        self._publisher.publish(to_message(header, fields.diagnostics(name, level, text, values)))
        self._log(problems, bool(errors), condition.summary)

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
