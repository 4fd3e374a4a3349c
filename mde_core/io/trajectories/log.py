"""A pose log's rows as they were written, before units and gaps are settled."""

from collections.abc import Sequence
from dataclasses import dataclass

from mde_core.utils.arrays import Array


class LogError(ValueError):
    """A fault in a pose log. Its reader adds the file's name."""

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line


@dataclass(frozen=True)
class Log:
    """A value that the log lacks is NaN."""

    lines: Array  # Each row's line in the file.
    times: Array | None
    values: Array  # In each row a position and a quaternion xyzw, or a matrix of 12 or 16 numbers.
    unit: str | None = None
    time_unit: str | None = None


def choose_tool(tools: Sequence[str], wanted: str | None) -> int:
    """The index of the only tool, or of the one whose name is or holds `wanted`."""
    names, part = [tool.casefold() for tool in tools], (wanted or "").casefold()
    found = [index for index, name in enumerate(names) if part in name]
    if wanted:
        starting = [index for index in found if names[index].startswith(part)]
        found = [index for index in found if names[index] == part] or starting or found
    if len(found) != 1:
        problem = f"no single tool is called {wanted!r}" if wanted else "it holds several tools"
        raise LogError(f"{problem}; give --pose-tool one of: {', '.join(tools[:40])}")
    return found[0]
