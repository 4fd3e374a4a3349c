"""Turns a missing optional dependency into the command that installs it."""

from collections.abc import Iterator
from contextlib import contextmanager

from mde_core.errors import MdeError


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise MdeError(
            f"{error.name} is not installed; in the mde_ros folder run: pip install '.[{extra}]'"
        ) from error
