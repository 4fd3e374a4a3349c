"""What the two kinds of storage file have in common."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

# When the recorder got a message, in nanoseconds, and its bytes.
Stored = tuple[int, bytes | memoryview]
OnDamage = Callable[[str], None]
CUT_SHORT = "is cut short, as when a recorder is killed; it is read as far as it goes"


class Topic(NamedTuple):
    name: str
    type: str

    @classmethod
    def of(cls, name: str, type_name: str, encoding: str) -> "Topic":
        if encoding != "cdr":
            return cls(name, f"{type_name} in {encoding}")
        # The first releases of ROS 2 left out `msg`.
        return cls(
            name, type_name.replace("/", "/msg/") if type_name.count("/") == 1 else type_name
        )


class Storage(Protocol):
    counts: dict[Topic, int]

    def messages(self, topic: Topic) -> Iterator[Stored | None]:
        """In the order of writing, with None for a lost message whose place is known.

        Several of these may be under way at once, in one thread.
        """
