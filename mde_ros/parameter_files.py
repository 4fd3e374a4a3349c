"""Which sections of ROS's parameter files and arguments are the node's, and in what order.

ROS ignores a section that names no running node, and lets the order of sections decide between a
file and the arguments after it. The launch file imports this, so it loads neither rclpy nor NumPy.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import pairwise
from pathlib import Path
from typing import Any

from mde_core.utils.errors import InputError
from mde_core.utils.files.text import parse_yaml_strings, read_yaml_strings

PARAMETERS_KEY = "ros__parameters"
# The launch file lists here the files that an including one gives to all of its nodes.
SHARED_FILES = "MDE_ROS_SHARED_PARAMS_FILES"
# No other node is likely to have these, so a section that holds one was meant for this node.
DISTINCTIVE_NAMES = {
    "mask_file",
    "camera_file",
    "fov_deg",
    "crop",
    "ct",
    "screening",
    "scale_source",
    "hand_eye",
}
ANY_NODE, NAME_IN_A_PATTERN, BARE_NAME, FULL_NAME = range(4)


@dataclass(frozen=True)
class Section:
    origin: str  # For messages.
    rank: int  # Within a file, a higher one wins.
    values: dict[str, Any]  # As text.


def sections_in_arguments(
    words: Sequence[str], node: str, shared: Collection[str] = ()
) -> Iterator[Section]:
    """The sections for the node with this full name. Each beats those before it."""
    is_ros = False
    for flag, value in pairwise(words):
        is_ros = flag == "--ros-args" or (is_ros and flag != "--")
        if is_ros and flag == "--params-file":
            yield from sections_in_file(Path(value), node, required=value not in shared)
        elif is_ros and flag in ("-p", "--param"):
            target, _, text = value.partition(":=")
            key, _, name = target.rpartition(":")
            if (rank := _rank(key or "/**", node)) is None:
                raise InputError(f"{flag} {target} is for {key}, and this node is {node}")
            yield Section(f"{flag} {target}", rank, {name: parse_yaml_strings(text, target)})


def sections_in_file(path: Path, node: str, required: bool = True) -> list[Section]:
    """A file's sections for the node, the most specific last."""
    by_node = dict(_by_node(read_yaml_strings(path), "", path))
    ranks = {key: _rank(key, node) for key in by_node}
    own = [Section(str(path), rank, by_node[k]) for k, rank in ranks.items() if rank is not None]
    # A wildcard that only sets use_sim_time does not make up for a misnamed section.
    strays = [
        key for key, rank in ranks.items() if rank is None and DISTINCTIVE_NAMES & {*by_node[key]}
    ]
    is_incidental = all(
        each.rank == ANY_NODE and not DISTINCTIVE_NAMES & {*each.values} for each in own
    )
    if required and (not own or (strays and is_incidental)):
        name = node.rpartition("/")[2]
        raise InputError(
            f"{path} has no section for {node}, only for {', '.join(by_node) or 'nothing'}; "
            f"key it {name}: or /**:"
        )
    return sorted(own, key=lambda section: section.rank)


def misspelt(name: str, known: Collection[str]) -> str | None:
    """The known name that an unknown one is a typo for: another case, a letter lost or swapped."""
    plain = name.lower().replace("-", "_")
    typos = [each for each in known if sorted(each) == sorted(plain)]
    typos += get_close_matches(plain, known, 1, 0.85) if len(plain) > len("mode") else []
    return typos[0] if typos else None


def _by_node(fields: Any, key: str, path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """A node's name may be split over nested keys."""
    if not isinstance(fields, dict) or (not key and PARAMETERS_KEY in fields):
        raise InputError(
            f"{path}: {key or PARAMETERS_KEY} is out of place; parameters go under a node's name "
            f"and then {PARAMETERS_KEY}: (with two underscores)"
        )
    for name, value in fields.items():
        if name == PARAMETERS_KEY:
            yield key, value if isinstance(value, dict) else {}
        else:
            below = f"{key.rstrip('/')}/{str(name).lstrip('/')}" if key else str(name)
            yield from _by_node(value, below, path)


def _rank(key: str, node: str) -> int | None:
    """How closely a section's key names the node, or None if it is another's."""
    if key == node.rpartition("/")[2]:
        return BARE_NAME
    wildcards = {"*": r"/\w+", "**": r"(/\w+)*"}
    parts = key.removeprefix("/").split("/")
    if not re.fullmatch(
        "".join(wildcards.get(each, f"/{re.escape(each)}") for each in parts), node
    ):
        return None
    return ANY_NODE if "*" in parts[-1] else NAME_IN_A_PATTERN if "*" in key else FULL_NAME
