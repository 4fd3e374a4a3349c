"""Writes an MCAP bag that `ros2 bag play` and Foxglove open."""

from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import yaml
from mcap.writer import CompressionType, Writer

from mde_core.io.bag import cdr
from mde_core.io.bag.files import METADATA, Topic
from mde_core.io.messages.fields import Fields, Header, header_fields
from mde_core.utils.files.folders import atomic_path


class BagWriter:
    """Each frame reaches the file before the next, so a killed run leaves a readable one."""

    def __init__(self, file: Path) -> None:
        file.parent.mkdir(parents=True, exist_ok=True)
        self._path, self._file = file, file.open("xb")
        # On float depth, zstd saves little more and takes several times as long.
        self._writer = Writer(self._file, compression=CompressionType.LZ4)
        self._writer.start("ros2", "mde_ros")
        self._schemas: dict[str, int] = {}
        self._channels: dict[Topic, int] = {}
        self._counts: Counter[Topic] = Counter()
        self._span: tuple[int, int] | None = None
        # A thread of its own overlaps with the caller's work, and Ctrl-C cannot cut a record.
        self._thread = ThreadPoolExecutor(1)
        self._pending: Future[None] | None = None

    def write(self, header: Header, messages: dict[str, Fields]) -> None:
        """Write one frame's messages, by topic. Those with no header of their own get this one."""
        if self._pending:
            self._pending.result()
        self._pending = self._thread.submit(self._write, header, messages)

    def close(self) -> None:
        # All of the ending is the thread's, so a second Ctrl-C cannot cut that either.
        with self._thread:
            self._thread.submit(self._finish).result()

    def _write(self, header: Header, messages: dict[str, Fields]) -> None:
        for name, (type_name, values) in messages.items():
            topic = Topic(name, type_name)
            data = cdr.serialise({"header": header_fields(header)} | values, type_name)
            self._writer.add_message(self._channel(topic), header.logged, data, header.logged)  # type: ignore[arg-type]
            self._counts[topic] += 1
        times = (*(self._span or ()), header.logged)
        self._span = min(times), max(times)
        self._writer.flush()

    def _channel(self, topic: Topic) -> int:
        if topic.type not in self._schemas:
            definition = cdr.definition(topic.type).encode()
            self._schemas[topic.type] = self._writer.register_schema(
                topic.type, "ros2msg", definition
            )
        if topic not in self._channels:
            self._channels[topic] = self._writer.register_channel(
                topic.name, "cdr", self._schemas[topic.type], {"offered_qos_profiles": ""}
            )
        return self._channels[topic]

    def _finish(self) -> None:
        with self._file:
            if self._pending:
                self._pending.result()
            self._writer.finish()
        with atomic_path(self._path.with_name(METADATA)) as partial:
            partial.write_text(yaml.safe_dump({"rosbag2_bagfile_information": self._metadata()}))

    def _metadata(self) -> dict[str, object]:
        """Return the metadata in version 5, which is Humble's. Later releases read it too."""

        def extent() -> dict[str, object]:
            start, end = self._span or (0, 0)
            return {
                "starting_time": {"nanoseconds_since_epoch": start},
                "duration": {"nanoseconds": end - start},
                "message_count": self._counts.total(),
            }

        common = {"serialization_format": "cdr", "offered_qos_profiles": ""}
        return extent() | {
            "version": 5,
            "storage_identifier": "mcap",
            "compression_format": "",
            "compression_mode": "",
            "relative_file_paths": [self._path.name],
            "files": [{"path": self._path.name} | extent()],
            "topics_with_message_count": [
                {"topic_metadata": topic._asdict() | common, "message_count": count}
                for topic, count in self._counts.items()
            ],
        }
