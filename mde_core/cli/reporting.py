"""Turns the product's errors into one line and an exit status."""

import sys
from collections.abc import Callable

from mde_core.errors import MdeError


def report_errors(program: str, job: Callable[[], object]) -> int:
    """Run a program's job, and return its exit status."""
    try:
        job()
    except (MdeError, OSError) as error:
        print(f"{program}: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
