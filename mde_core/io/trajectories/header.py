"""Finds which column of a pose log holds what, from the columns' names."""

import re
from dataclasses import dataclass
from itertools import pairwise, zip_longest

from mde_core.io.trajectories.log import LogError, choose_tool
from mde_core.io.trajectories.options import LENGTH_UNITS, TIME_UNITS

POSITION, QUATERNION = ("tx", "ty", "tz"), ("qx", "qy", "qz", "qw")
NAME_THEM = "name the columns with --pose-columns, such as 'time qw qx qy qz tx ty tz'"

_POSITION_WORDS = {"t", "p", "pos", "position", "trans", "translation", "loc", "location"}
_ROTATION_WORDS = {"q", "quat", "quaternion", "o", "ori", "orientation", "r", "rot", "rotation"}
_TIME_WORDS = {"time", "times", "timestamp", "timestamps", "stamp", "datetime"}
_TOOL_NAMES = {"tool", "sensor", "port", "handle", "porthandle", "body", "childframe"}
_FLAG_WORDS = {"valid", "tracked", "visible"}
_JOINED = re.compile(rf"({'|'.join(_POSITION_WORDS | _ROTATION_WORDS)})([xyzw0-4])")
_UNITS = {
    unit: re.compile(spellings)
    for unit, spellings in {
        "m": "m|met(er|re)s?",
        "cm": "cm|centimet(er|re)s?",
        "mm": "mm|millimet(er|re)s?",
        "um": "[u\N{MICRO SIGN}\N{GREEK SMALL LETTER MU}]m|micromet(er|re)s?|microns?",
        "in": "in|inch(es)?",
        "s": "s|secs?|seconds?",
        "ms": "ms|msecs?|millis(ec(ond)?s?)?",
        "us": "[u\N{MICRO SIGN}\N{GREEK SMALL LETTER MU}]s(ecs?)?|micros(ec(ond)?s?)?",
        "ns": "ns|nsecs?|nanos(ec(ond)?s?)?",
    }.items()
}


@dataclass(frozen=True)
class Column:
    index: int
    role: str  # `time`, `tool`, `status`, `flag`, `parent`, `tx`, `qw`, `r12`, `x`, or empty.
    owner: str = ""  # The rest of its name, which tells one tool's columns from another's.
    unit: str | None = None


@dataclass(frozen=True)
class Layout:
    """The indices of a row's cells. `values` are in the order that `Log` has them."""

    width: int
    values: tuple[int, ...]
    time: int | None = None
    nanoseconds: int | None = None  # ROS writes a stamp as two numbers.
    status: int | None = None  # Says in words whether the tool was seen.
    flag: int | None = None  # 0 if it was not.
    tool: int | None = None
    unit: str | None = None
    time_unit: str | None = None
    parent_frame: int | None = None
    is_order_assumed: bool = False


def unit_named(word: str) -> str | None:
    return next((unit for unit, name in _UNITS.items() if name.fullmatch(word.lower())), None)


def with_groups(names: list[str], above: list[str]) -> list[str]:
    """Complete names such as `X` from the line above, which OptiTrack heads `Position`."""
    kinds = [word.lower() in _POSITION_WORDS | _ROTATION_WORDS for word in above]
    if sum(kinds) < 7:
        return names
    return [
        f"{group} {name}" if is_kind else name
        for name, group, is_kind in zip_longest(names, above, kinds, fillvalue="")
    ]


def parse_columns(names: list[str]) -> list[Column]:
    columns = [_column(index, name[:200]) for index, name in enumerate(names)]
    # In `x y z w x y z`, the three that stand beside the w are the quaternion's.
    roles = "".join(column.role if len(column.role) == 1 else "-" for column in columns)
    if roles.count("w") != 1 or "xyzwxyz" in roles:
        return columns
    is_alone = any(column.role == "qx" for column in columns)
    run = re.search("w" if is_alone else "wxyz|xyzw", roles)
    for index in range(*run.span()) if run else ():
        columns[index] = Column(index, f"q{roles[index]}", columns[index].owner)
    return columns


def _column(index: int, name: str) -> Column:
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name).lower()
    words = re.findall(r"[^\W_]+", spaced)
    unit = unit_named(words[-1]) if words else None
    if unit and len(words) == 1:
        return Column(index, "time" if unit in TIME_UNITS else "", "", unit)
    if unit:
        words = words[:-2] if words[-2] == "in" else words[:-1]
    elif re.search(r"[\[(]\D*[\])]", spaced):
        words = re.findall(r"[^\W_]+", re.sub(r"[\[(].*", "", spaced))
    words = [part for word in words for part in _parts(word)]
    if role := _plain_role(words):
        return Column(index, role, " ".join(words), unit)
    if len(words) > 1 and words[-1] in _POSITION_WORDS | _ROTATION_WORDS:
        words[-2:] = words[-1], words[-2]  # As in x_pos.
    if not words or not re.fullmatch("[xyzw0-4]", axis := words[-1]):
        return Column(index, "")
    rest = words[:-1]
    kind = next((word for word in rest[::-1] if word in _POSITION_WORDS | _ROTATION_WORDS), None)
    # EuRoC's names start with their kind, and end in a frame's letter: p_RS_R_x, v_RS_R_x.
    if len(rest) > 1 and len(rest[0]) == 1:
        kind = rest[0] if rest[0] in "pqt" else None
    owner = " ".join(word for word in rest if word != kind)
    if kind in _ROTATION_WORDS and axis != "4":
        axis = "wxyz"[int(axis)] if axis.isdigit() else axis
        return Column(index, f"q{axis}", owner)
    if axis.isdigit():
        return Column(index, "")
    return Column(index, f"t{axis}" if kind else axis, owner, unit)


def _parts(word: str) -> tuple[str, ...]:
    joined = _JOINED.fullmatch(word)
    return joined.groups() if joined else (word,)


def _plain_role(words: list[str]) -> str:
    """The role of a column that is no part of a position or a quaternion."""
    joined = "".join(words)
    if _TIME_WORDS & set(words) or joined in ("t", "ts"):
        return "time"
    if joined.endswith("headerframeid"):  # A bare `frame_id` may count the images.
        return "parent"
    if entry := re.fullmatch(r"(?:r|rot|rotation|m|t|mat|matrix|a)([0-4]{2})", joined):
        return f"r{entry[1]}"
    if re.sub("(id|name)$", "", joined) in _TOOL_NAMES or (words and words[0] == "port"):
        return "tool"
    if words and words[-1] in ("state", "status"):
        return "status"
    return "flag" if words and words[-1] in _FLAG_WORDS else ""


def names_a_pose(columns: list[Column]) -> bool:
    """Whether a line is a header, even one whose columns cannot be understood."""
    return sum(bool(re.fullmatch(r"[tq]?[xyzw]|r\d\d", each.role)) for each in columns) >= 6


def layout_of(names: list[str], columns: list[Column], tool: str | None) -> Layout:
    """Return the layout, or raise LogError if the columns hold no position and rotation."""
    by_role: dict[str, list[Column]] = {}
    for column in columns:
        by_role.setdefault(column.role, []).append(column)
    positions = _groups(by_role, POSITION) or _groups(by_role, ("x", "y", "z"))
    quaternions = _groups(by_role, QUATERNION)
    if quaternions and positions:
        tools = [_tool_name(names, by_role, quaternions, n) for n in range(len(quaternions))]
        chosen = choose_tool(tools, tool) if len(tools) > 1 else 0
        values = [*_position_of(quaternions, chosen, positions), *quaternions[chosen]]
    elif not (values := _matrix(by_role, positions)):
        raise LogError(
            f"`{' '.join(names)[:300]}` names no position with a quaternion or a matrix; "
            + NAME_THEM
        )
    units = {column.unit for column in values if column.unit in LENGTH_UNITS}
    if len(units) > 1:
        raise LogError(f"the position's columns differ in unit: {', '.join(map(str, units))}")
    first = min(column.index for column in values)
    is_shared = len(quaternions) > 1
    time, nanoseconds = _stamp(by_role.get("time", []), first if is_shared else None)

    def own(role: str) -> int | None:
        found = by_role.get(role, [])
        named = [each for each in found if each.owner.startswith(f"{values[-1].owner} ")]
        if named or len(found) == len(quaternions) > 1:
            return (named[0] if named else found[chosen]).index
        return _last_before(found, first).index if found else None

    return Layout(
        len(names),
        tuple(column.index for column in values),
        time.index if time else None,
        nanoseconds.index if nanoseconds else None,
        own("status"),
        own("flag"),
        None if is_shared else own("tool"),
        units.pop() if units else None,
        time.unit if time and time.unit in TIME_UNITS else None,
        own("parent"),
    )


def _groups(by_role: dict[str, list[Column]], roles: tuple[str, ...]) -> list[tuple[Column, ...]]:
    return list(zip(*(by_role.get(role, []) for role in roles), strict=False))


def _last_before(columns: list[Column], index: int) -> Column:
    return next((column for column in columns[::-1] if column.index < index), columns[0])


def _tool_name(
    names: list[str], by_role: dict[str, list[Column]], groups: list[tuple[Column, ...]], n: int
) -> str:
    if len({group[0].owner for group in groups}) == len(groups):
        return groups[n][0].owner
    ports = [names[column.index] for column in by_role.get("tool", [])]
    return ports[n] if len(set(ports)) == len(ports) == len(groups) else str(n + 1)


def _position_of(
    quaternions: list[tuple[Column, ...]], chosen: int, positions: list[tuple[Column, ...]]
) -> tuple[Column, ...]:
    """NDI's logs also give each marker a position, so a tool's own is the one beside it."""
    own = quaternions[chosen]
    alike = [group for group in positions if group[0].owner == own[0].owner] or positions
    if len(alike) == len(quaternions):
        return alike[chosen]
    if len({group[0].owner for group in alike}) > 1:
        raise LogError(f"several positions could be the camera's; {NAME_THEM}")
    return min(alike, key=lambda group: min(abs(a.index - b.index) for a in group for b in own))


def _matrix(by_role: dict[str, list[Column]], positions: list[tuple[Column, ...]]) -> list[Column]:
    """Its columns row by row, whether their names count from 0 or from 1."""
    entries = [by_role[role][0] for role in sorted(by_role) if re.fullmatch(r"r\d\d", role)]
    if len(entries) == 9 and positions:
        return [cell for n in range(3) for cell in (*entries[3 * n : 3 * n + 3], positions[0][n])]
    return entries if len(entries) in (12, 16) else []


def _stamp(times: list[Column], before: int | None) -> tuple[Column | None, Column | None]:
    """A message's own stamp is preferred to the time at which it was logged."""
    if not times:
        return None, None
    times = [column for column in times if "header stamp" in column.owner] or times
    for whole, part in pairwise(times):
        if (whole.unit, part.unit, whole.owner) == ("s", "ns", part.owner):
            return whole, part
    return times[0] if before is None else _last_before(times, before), None
