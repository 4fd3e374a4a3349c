"""The values that the node's parameter files and arguments come to."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from mde_core.utils.errors import InputError
from mde_ros.parameter_files import ANY_NODE, SHARED_FILES, Section, misspelt, sections_in_arguments

ROS_OWN = ("qos_overrides", "start_type_description_service")
BOOLEANS = dict.fromkeys(("true", "yes", "y", "on", "1"), True)
BOOLEANS |= dict.fromkeys(("false", "no", "n", "off", "0"), False)
# There is one calibration, so setting either of these later replaces the other.
MUTUALLY_EXCLUSIVE = {"camera_file": "fov_deg", "fov_deg": "camera_file"}


def read_overrides(words: Sequence[str], node: str, defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Values by name, each of its default's type where its text allows."""
    shared = os.environ.get(SHARED_FILES, "").split(os.pathsep)
    values: dict[str, Any] = {}
    for section in sections_in_arguments(words, node, shared):
        for name in section.values.keys() - defaults.keys():
            _check_unknown(str(name), section, list(defaults))
        given = {
            name: _typed(text, defaults[name])
            for name, text in section.values.items()
            if name in defaults
        }
        values |= {
            MUTUALLY_EXCLUSIVE[name]: defaults[MUTUALLY_EXCLUSIVE[name]]
            for name in MUTUALLY_EXCLUSIVE
            if given.get(name)
        }
        values |= given
    return values


def _check_unknown(name: str, section: Section, known: list[str]) -> None:
    """A wildcard's section may hold other nodes' parameters, so there only a typo is refused."""
    if name.startswith(ROS_OWN):
        return
    if (meant := misspelt(name, known)) or section.rank != ANY_NODE:
        advice = f"did you mean {meant}?" if meant else "see docs/node.md"
        raise InputError(f"{section.origin}: the node has no parameter {name}; {advice}")


def _typed(text: Any, default: Any) -> Any:
    """Text that does not fit stays text, for the settings to refuse."""
    if not isinstance(text, str):
        return default if text is None else text
    try:
        return BOOLEANS[text.lower()] if isinstance(default, bool) else type(default)(text)
    except (KeyError, ValueError):
        return text
