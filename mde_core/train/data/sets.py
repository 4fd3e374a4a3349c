"""The clips of a run, by what they are for."""

from dataclasses import dataclass, field

from mde_core.io.sources.clip import Clip


@dataclass(frozen=True)
class Sets:
    train: list[Clip]
    validation: list[Clip]
    unlabelled: list[Clip]
    held_out: list[Clip] = field(default_factory=list)  # Scored at the end; it chooses nothing.
