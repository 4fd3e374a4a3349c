"""One SQLite file. rosbags' own reader ignores a write-ahead log, and gives up on a cut file."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import apsw

from mde_core.io.bag.files import CUT_SHORT, OnDamage, Stored, Topic
from mde_core.utils.errors import InputError

MAGIC = b"SQLite format 3\0"


class SqliteFile:
    def __init__(self, path: Path, on_damage: OnDamage) -> None:
        self._on_damage = on_damage
        log = path.resolve().with_name(f"{path.resolve().name}-wal")
        has_log = log.is_file() and log.stat().st_size > 0
        # With no locks and an exclusive mode, the log is indexed in memory, and not beside the bag.
        options = "vfs=unix-none" if has_log else "immutable=1"
        try:
            self._database = apsw.Connection(
                f"{path.resolve().as_uri()}?{options}",
                apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI,
            )
            is_whole = self._prepare()
            rows = self._database.execute("SELECT id, name, type, serialization_format FROM topics")
            self._topics = {row[0]: Topic.of(*map(str, row[1:])) for row in rows}
            # Only reading a message shows whether all of it is there.
            columns = "topic_id" if is_whole else "topic_id, data"
            by_id = Counter(row[0] for row in self._rows(f"SELECT {columns} FROM messages"))
        except apsw.Error as error:
            raise InputError(f"is not a bag's database: {error}") from error
        self.counts: dict[Topic, int] = Counter()
        for number, topic in self._topics.items():
            self.counts[topic] += by_id[number]

    def messages(self, topic: Topic) -> Iterator[Stored]:
        ids = [number for number, each in self._topics.items() if each == topic]
        marks = ", ".join("?" * len(ids))
        # The time index is written last, so in a cut file only the rows' own order can be followed.
        return self._rows(
            f"SELECT timestamp, data FROM messages WHERE topic_id IN ({marks}) ORDER BY id", ids
        )

    def _prepare(self) -> bool:
        """Return whether the file is as long as its header says."""
        try:
            self._database.execute("PRAGMA locking_mode = EXCLUSIVE").fetchall()
            self._database.execute("SELECT count(*) FROM sqlite_master").fetchall()
        except apsw.CorruptError:
            # This makes SQLite go by the file's real length. The connection stays read-only.
            self._database.config(apsw.SQLITE_DBCONFIG_WRITABLE_SCHEMA, 1)
            self._on_damage(CUT_SHORT)
            return False
        return True

    def _rows(self, query: str, values: list[Any] | None = None) -> Iterator[Any]:
        try:
            yield from self._database.execute(query, values)
        except (apsw.CorruptError, apsw.IOError):  # SQLite 3.55 gives this for a cut message.
            self._on_damage(CUT_SHORT)
