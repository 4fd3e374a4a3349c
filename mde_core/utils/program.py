"""How a program ends: the product's errors as one line and an exit status, and signals."""

import errno
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from mde_core.utils.errors import MdeError
from mde_core.utils.extras import how_to_complete_base

STOP_SIGNALS = (signal.SIGTERM, signal.SIGHUP)
STOP_GRACE = 0.3  # Seconds.
NO_ROOM = {errno.ENOSPC: "the disk is full", errno.EDQUOT: "the disk is full (your quota is spent)"}
_stop_requests: list[bool] = []  # Not an Event, since a signal handler may take no lock.


def report_errors(program: str, job: Callable[[], object]) -> int:
    """Run a program's job, and return its exit status."""
    try:
        job()
    except ModuleNotFoundError as error:
        problem, status = f"{error.name} is not installed; {how_to_complete_base()}", 1
    except MemoryError:
        problem, status = "out of memory; use a smaller input, size or batch", 1
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        if full := _full_disk(error):
            problem, status = f"{full}; make room, or write to another", 1
        elif isinstance(error, MdeError | OSError):
            problem, status = str(error), error.exit_status if isinstance(error, MdeError) else 1
        else:
            raise
    else:
        return 0
    print(f"{program}: {problem}", file=sys.stderr)
    return status


def _full_disk(error: BaseException | None) -> str | None:
    """Libraries wrap this error, and closing a file after it raises others."""
    while error is not None:
        if isinstance(error, OSError) and error.errno in NO_ROOM:
            return NO_ROOM[error.errno]
        error = error.__cause__ or error.__context__
    return None


def heeded_stop_signals(*others: signal.Signals) -> list[signal.Signals]:
    """SIGTERM, SIGHUP and `others`, unless the parent had one ignored, as `nohup` does."""
    return [each for each in (*STOP_SIGNALS, *others) if signal.getsignal(each) != signal.SIG_IGN]


@contextmanager
def stopping_cleanly() -> Iterator[None]:
    """Ctrl-C, SIGTERM and a closed terminal raise KeyboardInterrupt, so files get their endings.

    Raised at an arbitrary line, it can leave a lock held or a library half way through a call.
    So it waits for `stop_if_asked`, though for no longer than STOP_GRACE.
    """

    def ask(*_: object) -> None:
        # A closing terminal sends two, and the second must not cut the endings short.
        signal.signal(signal.SIGHUP, lambda *_: None)
        if not _stop_requests:
            _stop_requests.append(True)
            signal.setitimer(signal.ITIMER_REAL, STOP_GRACE)

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    handlers = dict.fromkeys(heeded_stop_signals(signal.SIGINT), ask)
    handlers[signal.SIGALRM] = lambda *_: stop_if_asked()
    before = {each: signal.signal(each, handler) for each, handler in handlers.items()}
    try:
        yield
        stop_if_asked()
    finally:
        _withdraw_stop_request()
        for each, handler in before.items():
            signal.signal(each, handler)


def stop_if_asked() -> None:
    """Mark a place where a command can stop safely. Loops over frames call it on each turn."""
    if _stop_requests and threading.current_thread() is threading.main_thread():
        _withdraw_stop_request()
        raise KeyboardInterrupt


def _withdraw_stop_request() -> None:
    if _stop_requests:
        signal.setitimer(signal.ITIMER_REAL, 0)
        _stop_requests.clear()


def stop_event() -> threading.Event:
    """Return an event that SIGINT, SIGTERM and SIGHUP set, as a request to stop."""
    stop = threading.Event()
    for number in (signal.SIGINT, *heeded_stop_signals()):
        # The interrupted code may hold the event's lock, so another thread sets it.
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    return stop
