"""What commands say while they run, and how they stop."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from mde_core.io.sources.source import FrameSource
from mde_core.pipeline.ct_scaler import UNNAMED, CtScaler
from mde_core.utils.extras import needs_extra
from mde_core.utils.files.text import printable


def report_input(source: FrameSource) -> None:
    roles = "".join(f", {role} on {topic}" for role, topic in source.topics.items())
    print(printable(f"{source.path}: {source.count} frames{roles}"), file=sys.stderr)


def report_problems(source: FrameSource) -> None:
    for problem in source.problems():
        print(printable(f"warning: {source.path}: {problem}"), file=sys.stderr)


def report_ct(scaler: CtScaler | None) -> None:
    if scaler and (reason := scaler.ct.unnamed_because):
        print(f"warning: {UNNAMED}: {reason}", file=sys.stderr)


@contextmanager
def loading_torch() -> Iterator[None]:
    """Around imports of the train extra, which take seconds."""
    print("loading torch", file=sys.stderr)
    with needs_extra("train"):
        yield
