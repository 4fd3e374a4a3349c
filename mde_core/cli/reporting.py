"""Turns the product's errors into one line and an exit status."""

import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from mde_core.errors import MdeError
from mde_core.io.source import Input
from mde_core.io.text import printable


def report_errors(program: str, job: Callable[[], object]) -> int:
    """Run a program's job, and return its exit status."""
    try:
        job()
    except (MdeError, OSError) as error:
        print(f"{program}: {error}", file=sys.stderr)
        return error.exit_status if isinstance(error, MdeError) else 1
    except MemoryError:
        print(f"{program}: out of memory; use a smaller input, size or batch", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def report_input(source: Input) -> None:
    roles = "".join(f", {role} on {topic}" for role, topic in source.topics.items())
    print(printable(f"{source.path}: {source.count} frames{roles}"), file=sys.stderr)


def report_problems(source: Input) -> None:
    for problem in source.problems():
        print(f"warning: {source.path}: {problem}", file=sys.stderr)


@contextmanager
def stopping_cleanly() -> Iterator[None]:
    """SIGTERM acts as Ctrl-C does, so that open files get their endings."""
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
