"""Reads a pose log that is a table: TUM, a tracker's CSV, or one matrix after another."""

import math
import re
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice, pairwise

import numpy as np

from mde_core.geometry.pose import WORLD_FRAME, is_pose
from mde_core.io.trajectories.cells import (
    header_names,
    is_value,
    number,
    row_cells,
    time_value,
    without_comment,
)
from mde_core.io.trajectories.header import (
    NAME_THEM,
    Layout,
    layout_of,
    names_a_pose,
    parse_columns,
    unit_named,
    with_groups,
)
from mde_core.io.trajectories.log import Log, LogError, choose_tool
from mde_core.io.trajectories.options import LENGTH_UNITS, PoseLogOptions
from mde_core.utils.arrays import Array
from mde_core.utils.units import NANOSECONDS

TUM_COLUMNS = "time tx ty tz qx qy qz qw"
LONGEST_PREAMBLE, LONGEST_LINE = 1000, 20_000  # In lines, and in characters.
Row = tuple[int, list[str]]  # A line's number, and its cells.

_LOST = re.compile(r"missing|invalid|disabled|lost|too.?few|bad|^out.?of|^not|^false", re.I)
_COUNTER = re.compile(r"frame|image|sample|seq|index|^(id|n|no)?$", re.I)
_STATED_UNIT = re.compile(
    r"\b(?:units?\s*[:=,;\t]|(?:units?|positions?|translations?)(?: are| is)? in\b)\s*(\w+)", re.I
)
_W_FIRST = re.compile(r"\bq?w\W{0,2}q?x\W{0,2}q?y\W{0,2}q?z\b|(?:scalar|\bw).first", re.I)


def read_table(lines: Iterable[str], options: PoseLogOptions) -> Log:
    numbered = _numbered(lines)
    preamble, first = _until_numbers(numbered)
    rows: Iterator[Row] = chain([first], _rows(numbered, preamble))
    sample = list(islice(rows, 100))
    if max(len(cells) for _, cells in sample) == 4:
        rows = _joined_matrices(chain(sample, rows))
        sample = list(islice(rows, 100))
    # A dropout may be a short row, so the layout goes by a usual row that holds a pose.
    whole = [cells for _, cells in sample if sum(map(_is_finite, cells)) >= 7] or [first[1]]
    typical = sorted(whole, key=lambda cells: sum(map(bool, cells)))[len(whole) // 2]
    try:
        layout = _layout(preamble, typical, options)
    except LogError as error:
        raise LogError(str(error), error.line or first[0]) from error
    return _read_rows(chain(sample, rows), layout, options.tool)


def _numbered(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    for line, text in enumerate(lines, start=1):
        if len(text) > LONGEST_LINE or "\0" in text:
            raise LogError("this is no row of a pose log; is it the right file?", line)
        yield line, text


def _until_numbers(lines: Iterator[tuple[int, str]]) -> tuple[list[str], Row]:
    """The titles, comments and header, and the first row after them."""
    preamble: list[str] = []
    for line, text in islice(lines, LONGEST_PREAMBLE):
        cells = row_cells(text)
        values = sum(map(is_value, cells))
        # The first row may be a dropout, with no more than its time.
        if values >= 7 or (cells and is_value(cells[0]) and 2 * values >= len(cells)):
            return preamble, (line, cells)
        if text.strip(" ,;\t"):
            preamble.append(text)
    raise LogError(f"no poses; expected rows such as `{TUM_COLUMNS}`")


def _rows(lines: Iterator[tuple[int, str]], preamble: list[str]) -> Iterator[Row]:
    repeated = set(preamble)  # Logs that were joined repeat their header.
    for line, text in lines:
        if text not in repeated and (cells := row_cells(text)):
            yield line, cells


def _joined_matrices(rows: Iterator[Row]) -> Iterator[Row]:
    """Make one row of a matrix on four lines, and of its time if that has the line before."""
    block: list[str] = []
    time: list[str] = []
    for line, cells in rows:
        if len(cells) == 1 and not block:
            time = cells
        elif len(cells) == 4:
            block += cells
        else:
            raise LogError(f"expected four numbers of a matrix, found {len(cells)}", line)
        if len(block) == 16:
            yield line - 3, time + block
            block, time = [], []
    if block:
        raise LogError("the last matrix has fewer than four rows of four numbers", line)


def _layout(preamble: list[str], cells: list[str], options: PoseLogOptions) -> Layout:
    if options.columns:
        names = header_names(options.columns)
        layout = layout_of(names, parse_columns(names), options.tool)
        return replace(layout, width=max(layout.width, len(cells)))
    prose = "\n".join(preamble)
    stated = [unit_named(word) for word in _STATED_UNIT.findall(prose)]
    layout = _header_layout(preamble, cells, options.tool) or _plain_layout(cells)
    if layout.is_order_assumed and _W_FIRST.search(prose):
        raise LogError(f"its comments speak of a quaternion that starts with w; {NAME_THEM}")
    return replace(layout, unit=layout.unit or next((u for u in stated if u in LENGTH_UNITS), None))


def _header_layout(preamble: list[str], cells: list[str], tool: str | None) -> Layout | None:
    below: list[str] = []
    for line, above in pairwise([*reversed(preamble), ""]):
        names = with_groups(header_names(line), header_names(above))
        if names_a_pose(parse_columns(names)):
            # The line below the names may hold their units.
            for index, word in enumerate(below[: len(names)]):
                if unit := unit_named(word.strip("[]()")):
                    names[index] += f"[{unit}]"
            if len(names) > len(cells) and not names[0] and cells[0]:  # As in `#<tab>time`.
                del names[0]
            layout = layout_of(names, parse_columns(names), tool)
            # TUM's first column is the time in any language, unless it is said to count.
            is_tum = layout.width == 8 and layout.time is None and 0 not in layout.values
            has_time = is_tum and is_value(cells[0]) and not _COUNTER.search(names[0])
            return replace(layout, time=0) if has_time else layout
        below = names if without_comment(line).strip() else []
    if preamble and len(cells) < 12 and len(names := header_names(preamble[-1])) == len(cells):
        # Unknown names in another order would read without error, as other poses.
        axes = "".join(re.sub(r"[\[(].*", "", name).lower()[-1:] for name in names[1:])
        is_prose = not without_comment(preamble[-1]).strip() and not re.search(r"\d", axes)
        if axes != "xyzxyzw" and not (is_prose and len(re.findall("[xyzw]", axes)) < 6):
            raise LogError(f"the columns `{' '.join(names)[:300]}` are unknown; {NAME_THEM}")
    return None


def _plain_layout(cells: list[str]) -> Layout:
    width = len(cells) if len(cells) == 10 else sum(map(bool, cells))
    if width in (8, 13, 17):
        return Layout(width, tuple(range(1, width)), time=0, is_order_assumed=width == 8)
    if width in (12, 16):
        return Layout(width, tuple(range(width)))
    if width == 10 and not is_value(cells[2]):  # As `ros2 topic echo --csv` writes a PoseStamped.
        values = tuple(range(3, width))
        return Layout(width, values, time=0, nanoseconds=1, time_unit="s", parent_frame=2)
    raise LogError(
        f"expected 8 numbers (`{TUM_COLUMNS}`) or a matrix, found {width} fields; {NAME_THEM}"
    )


def _read_rows(rows: Iterator[Row], layout: Layout, tool: str | None) -> Log:
    table, lost = array("d"), [math.nan] * len(layout.values)
    tools: dict[str, int] = {}
    parents: dict[int, str] = {}  # By line, for the rows that hold a pose.
    for line, cells in rows:
        try:
            cells = _padded_to_layout(cells, layout)
            values = lost if _is_lost(cells, layout) else _numbers(cells, layout.values)
            seconds = math.nan if layout.time is None else time_value(cells[layout.time])
            if layout.nanoseconds is not None:
                seconds += number(cells[layout.nanoseconds]) / NANOSECONDS
        except ValueError as error:
            raise LogError(str(error), line) from error
        name = "" if layout.tool is None else cells[layout.tool]
        is_named = name and not name.startswith("#")
        table.extend([line, tools.setdefault(name, len(tools)) if is_named else -1, seconds])
        table.extend(values)
        if layout.parent_frame is not None and is_pose(values):
            parents[line] = cells[layout.parent_frame]
    found = np.frombuffer(table).reshape(-1, 3 + len(lost))
    if len(tools) > 1:
        found = found[found[:, 1] == choose_tool(list(tools), tool)]
    times = None if layout.time is None else found[:, 2]
    lines = found[:, 0].astype(int)
    parent_frame = _only_parent_frame(parents, lines)
    return Log(
        lines,
        times,
        found[:, 3:],
        layout.unit,
        layout.time_unit,
        parent_frame,
        layout.is_order_assumed,
    )


def _only_parent_frame(parents: dict[int, str], lines: Array) -> str:
    """Return the frame id that these lines share. Poses in two frames are no trajectory."""
    named = [(line, parents[line]) for line in lines.tolist() if line in parents]
    for (_, before), (line, parent) in pairwise(named):
        if parent != before:
            raise LogError(f"the frame id changes from {before!r} to {parent!r}; keep one", line)
    return named[0][1] if named else WORLD_FRAME


def _numbers(cells: list[str], indices: tuple[int, ...]) -> list[float]:
    try:
        return [float(cells[index]) for index in indices]
    except ValueError:
        return [number(cells[index]) for index in indices]


def _padded_to_layout(cells: list[str], layout: Layout) -> list[str]:
    """The row at the layout's width. It may end early only after its pose, or hold none."""
    if len(cells) > layout.width:  # Tabs that line the columns up leave empty cells.
        cells = [cell for cell in cells if cell]
    if len(cells) == layout.width:
        return cells
    padded = cells + [""] * (layout.width - len(cells))
    rest = (padded[index] for index in layout.values)
    is_empty = any(map(is_value, cells)) and not any(map(_is_finite, rest))
    if len(cells) > layout.width or not (len(cells) > max(layout.values) or is_empty):
        raise ValueError(f"expected {layout.width} fields, found {len(cells)}")
    return padded


def _is_finite(cell: str) -> bool:
    return is_value(cell) and math.isfinite(time_value(cell))


def _is_lost(cells: list[str], layout: Layout) -> bool:
    if layout.flag is not None and cells[layout.flag].lower() in ("0", "0.0", "false", "no"):
        return True
    return layout.status is not None and bool(_LOST.search(cells[layout.status]))
