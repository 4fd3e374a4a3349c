"""One line of the doctor's report."""

from dataclasses import dataclass
from typing import Literal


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
