"""Which files make up a bag, and what its two kinds of storage file have in common.

`metadata.yaml` may be old or missing, so the files decide.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

from mde_core.utils.errors import InputError
from mde_core.utils.files.folders import visible_files
from mde_core.utils.files.text import read_yaml_strings

METADATA = "metadata.yaml"
STORAGE_NAME = re.compile(
    r"(?is)(?P<part>(?P<series>.+?)(_(?P<number>[0-9]+))?\.(mcap|db3))(\.zstd?)?"
)
# When the recorder got a message, in nanoseconds, and its bytes.
Stored = tuple[int, bytes | memoryview]
OnDamage = Callable[[str], None]
CUT_SHORT = "is cut short, as when a recorder is killed; it is read as far as it goes"


@dataclass(frozen=True)
class BagFiles:
    path: Path  # The folder, or the first file.
    # The parts of a split bag. Each may be there both plain and compressed.
    parts: list[list[Path]]
    missing: tuple[str, ...] = ()  # Parts that only the metadata knows.


def find_bags(path: Path) -> list[BagFiles]:
    """Return the bag that `path` is, or those whose files lie directly in it."""
    if path.name == METADATA and path.is_file():
        path = path.parent
    if not path.is_dir():
        return [BagFiles(path, [[path]])] if STORAGE_NAME.fullmatch(path.name) else []
    listed = _listed(path / METADATA)
    bags: dict[str | None, dict[str, list[Path]]] = defaultdict(lambda: defaultdict(list))
    names = {
        file: name for file in visible_files(path) if (name := STORAGE_NAME.fullmatch(file.name))
    }
    # A recorder counts from 0, so `patient_1` and `patient_2` are two bags.
    split = {
        name["series"] for name in names.values() if name["number"] and int(name["number"]) == 0
    }
    for file, name in names.items():
        series = name["series"] if name["series"] in split else name["part"]
        bags[None if name["series"] in listed.values() else series][name["part"]].append(file)
    return [
        BagFiles(
            path if series is None or len(bags) == 1 else next(iter(parts.values()))[0],
            list(parts.values()),
            tuple(part for part in listed if part not in parts) if series is None else (),
        )
        for series, parts in bags.items()
    ]


def _listed(metadata: Path) -> dict[str, str]:
    """Return the parts that the metadata names, each with its series."""
    try:
        paths = read_yaml_strings(metadata)["rosbag2_bagfile_information"]["relative_file_paths"]
        names = [STORAGE_NAME.fullmatch(Path(path).name) for path in paths]
    except (InputError, KeyError, TypeError):
        return {}
    return {name["part"]: name["series"] for name in names if name}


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
        """Yield messages in the order of writing, and None for a lost one whose place is known.

        Several of these may be under way at once, in one thread.
        """
