"""Turns the product's errors into one line and an exit status."""

import sys
from collections.abc import Callable

from mde_core.errors import MdeError
from mde_core.extras import how_to_complete_base


def report_errors(program: str, job: Callable[[], object]) -> int:
    """Run a program's job, and return its exit status."""
    try:
        job()
    except (MdeError, OSError) as error:
        problem, status = str(error), error.exit_status if isinstance(error, MdeError) else 1
    except ModuleNotFoundError as error:
        problem, status = f"{error.name} is not installed; {how_to_complete_base()}", 1
    except MemoryError:
        problem, status = "out of memory; use a smaller input, size or batch", 1
    except KeyboardInterrupt:
        return 130
    else:
        return 0
    print(f"{program}: {problem}", file=sys.stderr)
    return status
