"""Reads a hand-eye transform and a video delay, given as numbers or as a YAML file."""

from pathlib import Path

from mde_core.geometry.pose_buffer import HandEye
from mde_core.utils.errors import InputError
from mde_core.utils.files.text import read_yaml_strings

TRANSFORM, DELAY = "hand_eye", "video_delay_ms"


def read_hand_eye(given: str, delay_ms: float | None = None) -> HandEye:
    """Take `x y z qx qy qz qw`, or the path of a YAML file as `mde hand-eye` writes it.

    A `delay_ms` replaces the file's.
    """
    if not given.lower().endswith((".yaml", ".yml")):
        return HandEye.parse(given, delay_ms or 0.0)
    path = Path(given).expanduser()
    values = read_yaml_strings(path)
    if not (transform := values.get(TRANSFORM)):
        raise InputError(f"{path}: expected a line `{TRANSFORM}: x y z qx qy qz qw`")
    # A misspelt key would silently leave the delay at 0.
    if delay_ms is None and DELAY not in values:
        raise InputError(f"{path}: expected a line `{DELAY}: MS`, with 0 if there is none")
    try:
        delay_ms = float(values[DELAY]) if delay_ms is None else delay_ms
    except (TypeError, ValueError) as error:
        raise InputError(f"{path}: {DELAY} must be a number, not {values[DELAY]!r}") from error
    text = " ".join(map(str, transform)) if isinstance(transform, list) else str(transform)
    try:
        return HandEye.parse(text, delay_ms)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
