"""Text files as people save them."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

import yaml

from mde_core.utils.errors import InputError

MOST_TEXT, MOST_YAML = 500e6, 1e6  # Bytes: ten hours of poses at 100 Hz, and any calibration.


def read_text(path: Path, limit: float = MOST_TEXT) -> str:
    try:
        if path.stat().st_size > limit:
            raise InputError(f"{path} is over {limit / 1e6:g} MB; is it the right file?")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from error
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


def printable(name: str) -> str:
    """A file's name need not be UTF-8, and reports must be."""
    return name.encode(errors="replace").decode()


def spreadsheet_text(value: str) -> str:
    """A spreadsheet would run a name that starts like a formula."""
    value = printable(value)
    return f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value


class _StringLoader(yaml.BaseLoader):
    def construct_scalar(self, node: yaml.ScalarNode) -> Any:
        unquoted = node.style is None
        return None if unquoted and node.value in ("null", "~") else super().construct_scalar(node)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        counts = Counter(key.value for key, _ in node.value if isinstance(key.value, str))
        for key, _ in node.value:
            if isinstance(key.value, str) and counts[key.value] > 1:
                raise yaml.MarkedYAMLError(None, None, f"{key.value} is set twice", key.start_mark)
        return super().construct_mapping(node, deep)


def parse_yaml_strings(text: str, origin: str) -> Any:
    """YAML with its scalars as strings or None, since YAML 1.1 misreads `5e-6`, `no` and `010`."""
    # OpenCV's header is not valid YAML.
    text = re.sub(r"\A\s*%YAML[: ]1\.\d", "", text)
    try:
        fields = yaml.load(text, _StringLoader)
        _spend(MOST_YAML, fields)
    except (RecursionError, OverflowError) as error:
        raise InputError(f"{origin}: the YAML is nested or repeated too deeply") from error
    except yaml.YAMLError as error:
        reason = " ".join(str(error).replace('in "<unicode string>",', "at").split())
        raise InputError(f"{origin}: not valid YAML: {reason}") from error
    return fields


def _spend(budget: float, value: Any) -> float:
    """Aliases let a few lines stand for billions of values."""
    if budget <= 0:
        raise OverflowError
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            budget = _spend(budget, child)
    return budget - 1


def read_yaml_strings(path: Path) -> dict[str, Any]:
    fields = parse_yaml_strings(read_text(path, MOST_YAML), str(path))
    if not isinstance(fields, dict):
        raise InputError(f"{path}: expected YAML lines of the form `key: value`")
    return fields
