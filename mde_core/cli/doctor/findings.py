"""The lines of the doctor's report, and how a check probes a library without importing it."""

import subprocess
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Literal

from mde_core.utils.errors import MdeError


@dataclass(frozen=True)
class Finding:
    """A `note` is something that you may not need. A `FAULT` is something that is broken."""

    verdict: Literal["ok", "note", "FAULT"]
    subject: str
    state: str
    fix: str = ""

    def __str__(self) -> str:
        line = f"{self.verdict:6}{self.subject:15}{self.state}"
        return f"{line}\n{'fix: ':>21}{self.fix}" if self.fix else line


def report(findings: Iterable[Finding]) -> None:
    """Print each finding as it comes, and raise at the end if any was a fault."""
    broken = []
    for finding in findings:
        print(finding, flush=True)
        broken += [finding.subject] * (finding.verdict == "FAULT")
    if broken:
        raise MdeError(f"broken: {', '.join(broken)}")


def run_python(*arguments: str, timeout: float = 120) -> str:
    """Run `python ARGUMENTS`, and return its last line of output or raise its last line of error.

    A broken library may crash whoever imports it, hence the process. `timeout` is in seconds.
    """
    command = [sys.executable, *arguments]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=timeout)
    except subprocess.TimeoutExpired as error:
        raise MdeError(f"no answer within {timeout:g} s") from error
    if done.returncode:
        last = done.stderr.strip().rpartition("\n")[2]
        raise MdeError(last if done.returncode > 0 else f"it crashed (signal {-done.returncode})")
    return done.stdout.strip().rpartition("\n")[2]


def missing(*modules: str) -> list[str]:
    return [module for module in modules if not find_spec(module)]
