"""One MCAP file.

The library's own readers lose the last chunk of a cut file, or hand out half a message as a whole
one. So this walks the records itself, and the library parses them.
"""

import io
import struct
import weakref
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from itertools import repeat
from pathlib import Path
from types import SimpleNamespace
from typing import Any, BinaryIO, NamedTuple

import lz4.frame
import zstandard
from mcap.data_stream import ReadDataStream
from mcap.exceptions import EndOfFile
from mcap.opcode import Opcode
from mcap.records import Channel, Chunk, Footer, Schema, Statistics
from mcap.writer import MCAP0_MAGIC as MAGIC

from mde_core.io.bag.files import CUT_SHORT, OnDamage, Stored, Topic

RECORD_HEAD = struct.Struct("<BQ")  # Opcode and length.
MESSAGE_HEAD = struct.Struct("<H4xQ8x")  # Channel and log time.
INDEX_HEAD, INDEX_ENTRY_SIZE = struct.Struct("<HI"), 16
FOOTER_SIZE = 20
# Each topic is read by itself, and they mostly want the same few chunks.
CHUNKS_KEPT = 6
DECOMPRESSORS: dict[str, Callable[[bytes], bytes]] = {
    "": lambda data: data,
    "lz4": lambda data: lz4.frame.LZ4FrameDecompressor().decompress(data),
    "zstd": lambda data: zstandard.ZstdDecompressor().decompressobj().decompress(data),
}
MALFORMED = (EndOfFile, KeyError, OverflowError, RuntimeError, ValueError, struct.error)


class Record(NamedTuple):
    opcode: int
    start: int
    end: int
    whole: bool


def _records(file: BinaryIO, position: int) -> Iterator[Record]:
    size = file.seek(0, io.SEEK_END)
    while (start := position + RECORD_HEAD.size) <= size:
        file.seek(position)
        opcode, length = RECORD_HEAD.unpack(file.read(RECORD_HEAD.size))
        if opcode == 0:  # A power cut leaves zeros.
            return
        position = start + length
        yield Record(opcode, start, min(position, size), position <= size)


def _read(file: BinaryIO, start: int, end: int) -> bytes:
    file.seek(start)
    return file.read(end - start)


def _fields(file: BinaryIO, record: Record) -> ReadDataStream:
    """Whatever lengths the record states, no read goes past its end."""
    file.seek(record.start)
    body: Any = SimpleNamespace(read=lambda size: file.read(min(size, record.end - file.tell())))
    return ReadDataStream(body)


class McapFile:
    def __init__(self, path: Path, on_damage: OnDamage) -> None:
        self._file, self._on_damage = path.open("rb"), on_damage
        weakref.finalize(self, self._file.close)
        self._types: dict[int, str] = {}
        self._topics: dict[int, Topic] = {}
        self._chunks: dict[int, dict[int, list[Stored]]] = {}
        by_channel = self._stated_counts() or self._counted()
        self.counts: dict[Topic, int] = Counter()
        for channel, topic in self._topics.items():
            self.counts[topic] += by_channel.get(channel, 0)

    def messages(self, topic: Topic) -> Iterator[Stored | None]:
        wanted = {channel for channel, each in self._topics.items() if each == topic}
        found = 0
        for record, held in self._holders():
            if held is None or wanted & held.keys():
                contents = self._contents(record)
                mine = [each for channel in wanted for each in contents.get(channel, ())]
                found += len(mine)
                yield from mine if len(wanted) == 1 else sorted(mine, key=lambda each: each[0])
                listed = sum(held.get(channel, 0) for channel in wanted) if held else 0
                yield from repeat(None, min(listed - len(mine), self.counts[topic]))
        if found < (stated := self.counts[topic]):
            self._on_damage(f"is damaged: {stated - found} messages on {topic.name} are lost")

    def _stated_counts(self) -> dict[int, int] | None:
        """Return each channel's count from the summary, which a recorder writes last."""
        end = self._file.seek(0, io.SEEK_END) - len(MAGIC)
        if end < FOOTER_SIZE or _read(self._file, end, end + len(MAGIC)) != MAGIC:
            self._on_damage(CUT_SHORT)
            return None
        footer = Footer.read(_fields(self._file, Record(0, end - FOOTER_SIZE, end, True)))
        counts: dict[int, int] = {}
        try:
            for record in _records(self._file, footer.summary_start or end):
                self._note_definition(self._file, record)
                if record.opcode == Opcode.STATISTICS:
                    counts = Statistics.read(_fields(self._file, record)).channel_message_counts
        except MALFORMED:
            return None
        return counts if counts.keys() <= self._topics.keys() else None

    def _counted(self) -> dict[int, int]:
        counts: Counter[int] = Counter()
        for record, held in self._holders():
            if held is None or not held.keys() <= self._topics.keys():
                held = {channel: len(each) for channel, each in self._contents(record).items()}
            counts.update(held)
        return counts

    def _holders(self) -> Iterator[tuple[Record, dict[int, int] | None]]:
        """Yield each chunk or loose message, with its counts by channel if they are indexed."""
        try:
            for record in _records(self._file, len(MAGIC)):
                self._note_definition(self._file, record)
                if record.opcode == Opcode.CHUNK:
                    yield record, self._index_after(record)
                elif record.opcode == Opcode.MESSAGE and record.whole:
                    head = _read(self._file, record.start, record.start + MESSAGE_HEAD.size)
                    yield record, {MESSAGE_HEAD.unpack(head)[0]: 1}
                elif record.opcode == Opcode.DATA_END:
                    return
        except MALFORMED:
            self._on_damage("is damaged; it is read up to the damage")

    def _index_after(self, chunk: Record) -> dict[int, int] | None:
        counts: dict[int, int] = {}
        for record in _records(self._file, chunk.end):
            if record.opcode != Opcode.MESSAGE_INDEX:
                return counts or None
            if record.whole:
                head = _read(self._file, record.start, record.start + INDEX_HEAD.size)
                channel, size = INDEX_HEAD.unpack(head)
                counts[channel] = size // INDEX_ENTRY_SIZE
        return None  # The file ends here, so the index may be incomplete.

    def _contents(self, record: Record) -> dict[int, list[Stored]]:
        if record.opcode == Opcode.MESSAGE:
            data = _read(self._file, record.start, record.end)
            channel, logged = MESSAGE_HEAD.unpack_from(data)
            return {channel: [(logged, memoryview(data)[MESSAGE_HEAD.size :])]}
        if record.start not in self._chunks:
            if len(self._chunks) == CHUNKS_KEPT:
                del self._chunks[next(iter(self._chunks))]
            try:
                self._chunks[record.start] = self._unpacked(record)
            except (*MALFORMED, zstandard.ZstdError):
                if record.whole:
                    self._on_damage(f"has a damaged chunk at byte {record.start}, which is skipped")
                return {}
        return self._chunks[record.start]

    def _unpacked(self, record: Record) -> dict[int, list[Stored]]:
        chunk = Chunk.read(_fields(self._file, record))
        data = DECOMPRESSORS[chunk.compression](chunk.data)
        if record.whole and chunk.uncompressed_crc and chunk.uncompressed_crc != zlib.crc32(data):
            raise ValueError("wrong checksum")
        inside = io.BytesIO(data)
        contents: dict[int, list[Stored]] = defaultdict(list)
        for each in _records(inside, 0):
            self._note_definition(inside, each)
            if each.opcode == Opcode.MESSAGE and each.whole:
                channel, logged = MESSAGE_HEAD.unpack_from(data, each.start)
                body = memoryview(data)[each.start + MESSAGE_HEAD.size : each.end]
                contents[channel].append((logged, body))
        return contents

    def _note_definition(self, file: BinaryIO, record: Record) -> None:
        if record.opcode == Opcode.SCHEMA and record.whole:
            schema = Schema.read(_fields(file, record))
            self._types[schema.id] = schema.name
        elif record.opcode == Opcode.CHANNEL and record.whole:
            channel = Channel.read(_fields(file, record))
            type_name = self._types.get(channel.schema_id, "no type")
            self._topics[channel.id] = Topic.of(channel.topic, type_name, channel.message_encoding)
