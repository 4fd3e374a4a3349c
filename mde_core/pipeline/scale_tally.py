"""Says how often the poses or the CT that were given set the scale, and otherwise why not."""

from collections import Counter
from dataclasses import dataclass, field

from mde_core.view.frame import Scale

SOURCES = {"ct": "the CT", "pose": "poses"}


@dataclass
class ScaleTally:
    """Counts the scales of answered frames."""

    given: tuple[str, ...] = ()  # The keys of `SOURCES` that the user gave.
    sources: Counter[str] = field(default_factory=Counter)
    reasons: Counter[str] = field(default_factory=Counter)  # Where none of them set the scale.

    @classmethod
    def of(cls, has_ct: bool, has_poses: bool) -> "ScaleTally":
        return cls(("ct",) * has_ct + ("pose",) * has_poses)

    def add(self, scale: Scale) -> None:
        self.sources[scale.source] += 1
        if self.given and scale.source not in self.given:
            self.reasons[scale.note] += 1

    def summary(self) -> str:
        """Return one sentence, or nothing if neither poses nor a CT were given."""
        counts = [f"{SOURCES[each]} set the scale of {self.sources[each]}" for each in self.given]
        if not counts:
            return ""
        rest = "".join(f"; for most others, {note}" for note, _ in self.reasons.most_common(1))
        return f"{', and '.join(counts)} of {self.sources.total()} frames{rest}"
