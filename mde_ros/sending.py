"""Notices that publishing has become slow, which is all that shows of a dead subscriber."""

import math
import time

SLOW, SLOWER, IN_A_ROW, RECENT = 0.02, 5, 5, 1.0


class Sending:
    def __init__(self) -> None:
        self._fastest: dict[str, tuple[int, float]] = {}  # For each topic, at its present size.
        self._slow_runs: dict[str, int] = {}
        self._last_slow = ("", -math.inf)

    def note(self, topic: str, size: int, started: float) -> None:
        now = time.monotonic()
        known_size, fastest = self._fastest.get(topic, (size, math.inf))
        fastest = min(now - started, fastest if size == known_size else math.inf)
        self._fastest[topic] = size, fastest
        is_slow = now - started > max(SLOW, SLOWER * fastest)
        self._slow_runs[topic] = (self._slow_runs.get(topic, 0) + 1) * is_slow
        if self._slow_runs[topic] >= IN_A_ROW:
            self._last_slow = topic, now

    def problems(self) -> list[str]:
        topic, when = self._last_slow
        is_recent = time.monotonic() - when < RECENT
        return [f"sending {topic} is slow; a subscriber may have frozen or crashed"] * is_recent
