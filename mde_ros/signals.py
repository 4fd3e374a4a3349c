"""SIGINT, SIGTERM and SIGHUP, as a request to stop."""

import signal
import threading

from mde_core.utils.program import heeded_stop_signals


def stop_event() -> threading.Event:
    stop = threading.Event()
    for number in (signal.SIGINT, *heeded_stop_signals()):
        # The interrupted code may hold the event's lock, so another thread sets it.
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    return stop
