"""Counts of what became of the frames, kept by two threads and read once a second."""

import statistics
import threading
import time
from collections import Counter
from dataclasses import dataclass, field
from typing import get_args

from mde_core.pipeline.pipeline import FrameResult, Outcome

OUTCOMES = ("received", *get_args(Outcome))


@dataclass
class Period:
    start: float = field(default_factory=time.monotonic)
    counts: Counter[str] = field(default_factory=Counter)
    reasons: dict[str, str] = field(default_factory=dict)  # The latest for each outcome.
    latencies_ms: list[float] = field(default_factory=list)


class Tally:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._totals: Counter[str] = Counter()
        self._period = Period()

    def add_received(self) -> None:
        with self._lock:
            self._period.counts["received"] += 1

    def add(self, result: FrameResult) -> None:
        note = result.frame.scale.note if result.frame else ""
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
