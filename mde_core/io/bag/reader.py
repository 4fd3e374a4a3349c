"""A bag's topics and messages. Its files are only ever read."""

import struct
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import zstandard
from tqdm import tqdm

from mde_core.io.bag import cdr, mcap_file, sqlite_file
from mde_core.io.bag.files import CUT_SHORT, BagFiles, OnDamage, Storage, Topic
from mde_core.io.messages.fields import TF_MESSAGE
from mde_core.utils.errors import InputError
from mde_core.utils.units import NANOSECONDS

MOST_WARNINGS = 20


@dataclass(frozen=True, eq=False)
class Message:
    """A serialised message. Times are in nanoseconds, and a TFMessage has the stamp 0."""

    type: str
    logged: int
    stamp: int
    data: bytes | memoryview
    number: int = 0  # On its topic. Damaged messages count too.

    def read(self) -> Any:
        return cdr.deserialise(self.data, self.type)


class Bag:
    def __init__(self, files: BagFiles) -> None:
        self.path = files.path
        self._warnings = [f"{name} is in the metadata, but missing" for name in files.missing]
        # A recorder or player that was killed while it (un)packed a part leaves one whole copy.
        parts = tqdm(files.parts, "open the bag", unit="file", delay=2, leave=False)
        self._parts = [max(map(_Part, copies), key=_Part.completeness) for copies in parts]
        if not any(part.is_readable for part in self._parts):
            raise InputError(f"{self._parts[0].path} {self._parts[0].damage[0]}")
        self.counts: Counter[Topic] = Counter()
        for part in self._parts:
            self.counts.update(part.counts)

    def messages(self, topic: Topic) -> Iterator[Message]:
        first = 0
        for part in self._parts:
            if count := part.counts.get(topic):
                yield from part.messages(topic, first)
                first += count

    def warn(self, warning: str) -> None:
        if warning not in self._warnings and len(self._warnings) < MOST_WARNINGS:
            self._warnings.append(warning)

    def warnings(self) -> list[str]:
        """Return what has been found wrong so far."""
        damage = (f"{part.path.name} {each}" for part in self._parts for each in part.damage)
        return [*self._warnings, *damage]

    def listing(self) -> str:
        topics = sorted(self.counts.items())
        return ", ".join(f"{name} ({kind}, {n} messages)" for (name, kind), n in topics) or "none"


class _Part:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.damage: list[str] = []
        try:
            self.counts, self.is_readable = _opened(self).counts, True
        except InputError as error:
            self.counts, self.is_readable = {}, False
            self.on_damage(str(error))

    def completeness(self) -> tuple[int, int]:
        return sum(self.counts.values()), -len(self.damage)

    def messages(self, topic: Topic, first: int) -> Iterator[Message]:
        for number, stored in enumerate(_opened(self).messages(topic), first):
            if stored is None:
                continue
            logged, data = stored
            try:
                if data[:4] == zstandard.FRAME_HEADER:
                    data = zstandard.ZstdDecompressor().decompressobj().decompress(data)
                stamp = 0 if topic.type == TF_MESSAGE else _header_stamp(data)
            except (zstandard.ZstdError, struct.error, IndexError, TypeError):
                self.on_damage(f"has damaged messages on {topic.name}, which are skipped")
                continue
            yield Message(topic.type, logged, stamp, data, number)

    def on_damage(self, problem: str) -> None:
        if problem not in self.damage and len(self.damage) < MOST_WARNINGS:
            self.damage.append(problem)


def _header_stamp(data: bytes | memoryview) -> int:
    seconds, nanoseconds = struct.unpack_from("<iI" if data[1] else ">iI", data, 4)
    return int(seconds * NANOSECONDS + nanoseconds)


# However many bags are open, only the parts in use take memory and temporary space.
@lru_cache(maxsize=2)
def _opened(part: _Part) -> Storage:
    with part.path.open("rb") as file:
        if file.read(4) != zstandard.FRAME_HEADER:
            return _storage(part.path, part.on_damage)
        file.seek(0)
        # The copy loses its name as soon as it is open, so that no video is left behind.
        with tempfile.NamedTemporaryFile() as copy:
            try:
                zstandard.ZstdDecompressor().copy_stream(file, copy)
            except zstandard.ZstdError:
                part.on_damage(CUT_SHORT)
            copy.flush()
            return _storage(Path(copy.name), part.on_damage)


def _storage(path: Path, on_damage: OnDamage) -> Storage:
    with path.open("rb") as file:
        start = file.read(16)
    if start.startswith(mcap_file.MAGIC):
        return mcap_file.McapFile(path, on_damage)
    if start == sqlite_file.MAGIC:
        return sqlite_file.SqliteFile(path, on_damage)
    raise InputError("is neither an MCAP nor an SQLite file" if start else "is empty")
