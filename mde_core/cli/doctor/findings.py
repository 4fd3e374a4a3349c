"""Asks a Python of its own, since a broken library may crash whoever imports it."""

import subprocess
import sys
from importlib.util import find_spec

from mde_core.utils.errors import MdeError


def answer_of(*arguments: str, patience: float = 120) -> str:
    """The last line that `python ARGUMENTS` prints. If it fails, its last complaint is raised."""
    command = [sys.executable, *arguments]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=patience)
    except subprocess.TimeoutExpired as error:
        raise MdeError(f"no answer within {patience:g} s") from error
    if done.returncode:
        last = done.stderr.strip().rpartition("\n")[2]
        raise MdeError(last if done.returncode > 0 else f"it crashed (signal {-done.returncode})")
    return done.stdout.strip().rpartition("\n")[2]


def missing(*modules: str) -> list[str]:
    return [module for module in modules if not find_spec(module)]
