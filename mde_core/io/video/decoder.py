"""Decodes a video, and withholds each frame that is damaged or depends on one that is."""

from bisect import bisect_left, insort
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import av
import numpy as np

from mde_core.io.video.index import VideoIndex, open_video, read_packets
from mde_core.utils.arrays import Array
from mde_core.utils.errors import InputError
from mde_core.utils.files import jpeg
from mde_core.utils.files.images import check_size

DAMAGED, DEPENDENT = "the video's frame is damaged", "it depends on a damaged or lost frame"
UNTIMED = "its time is in doubt, since the file does not say which frame beside it is lost"
MOST_DELAY = 2  # Frames by which the order of decoding lags that of showing.
LOOKAHEAD = 17  # No codec holds a frame back for more than 16 others.


class VideoDecoder:
    """One pass over some frames of an indexed video, which are given by ascending numbers."""

    def __init__(self, path: Path, index: VideoIndex, wanted: Sequence[int]) -> None:
        self._path, self._index, self._wanted = path, index, wanted
        self._start = index.start_for(wanted[0])

    def __iter__(self) -> Iterator[tuple[int, Array | str]]:
        index, damage, last = self._index, _Damage(self._index), -1
        wanted = set(self._wanted)
        for rank, place, frame in self._settled(self._decoded(damage)):
            fault = damage.fault(place, frame.key_frame)
            number = int(index.numbers[place])
            if index.decoder_gives_order and number >= 0:
                numbers, rank = index.timeline.numbers, min(rank, len(index.shown) - 1)
                near = numbers[max(rank - MOST_DELAY, 0) : rank + MOST_DELAY + 1]
                number = int(numbers[rank])
                fault = fault or (UNTIMED if near[-1] - near[0] >= len(near) else None)
            if number in index.untimed:
                fault = fault or UNTIMED
            if number > last:
                last = number
                if number in wanted:
                    yield number, fault or _pixels(frame)
                if number >= self._wanted[-1]:
                    break
        if index.truncation:
            raise InputError(f"{self._path} is damaged: {index.truncation}")

    def _decoded(self, damage: "_Damage") -> Iterator[Any]:
        """Yield frames whose `pts` is the place of their packet in the index."""
        packets = self._index.packets
        container, stream = open_video(self._path)
        with container:
            decoder = stream.codec_context
            check_size(decoder.width, decoder.height)
            # With threads, FFmpeg reports damage late or not at all.
            decoder.thread_count = 1
            # H.264 marks what it conceals, and would also stop at a maker's private data.
            decoder.options = {"err_detect": "crccheck" + "+explode" * (decoder.name != "h264")}
            places = (place for place, packet in enumerate(packets) if packet.is_read)
            for place, read in zip(places, read_packets(container, stream), strict=False):
                if place < self._start:
                    continue
                if place in self._index.joins:  # A new size would discard the frames it holds.
                    yield from damage.decode(decoder, None, place - 1)
                    decoder.flush_buffers()
                # The decoder would hide a trimmed frame, and with it any damage.
                packet = av.Packet(bytes(read)) if read.is_discard else read
                packet.pts, packet.dts = place, None
                if decoder.name == "mjpeg" and jpeg.is_damaged(bytes(packet)):
                    damage.add(place)
                yield from damage.decode(decoder, packet, place)
            yield from damage.decode(decoder, None, len(packets))

    def _settled(self, frames: Iterator[Any]) -> Iterator[tuple[int, int, Any]]:
        """Hold each frame until all that were decoded before it have come, and shown their damage.

        Yield its rank in the order of showing, its packet's place, and the frame.
        """
        shown = self._index.numbers >= 0
        awaited = deque((np.flatnonzero(shown[self._start :]) + self._start).tolist())
        arrived: set[int] = set()
        held: deque[Any] = deque()
        rank = int(shown[: self._start].sum())
        while (frame := next(frames, None)) is not None or held:
            if frame is not None and frame.pts is not None:
                held.append(frame)
                arrived.add(frame.pts)
            while held:
                is_due = frame is None or len(held) > LOOKAHEAD
                while awaited and awaited[0] <= held[0].pts and (is_due or awaited[0] in arrived):
                    rank += awaited[0] not in arrived
                    arrived.discard(awaited.popleft())
                if awaited and awaited[0] <= held[0].pts:
                    break
                yield rank, (place := held[0].pts), held.popleft()
                rank += int(shown[place])


class _Damage:
    """The damaged packets, and how far each reaches: to the next keyframe."""

    def __init__(self, index: VideoIndex) -> None:
        self._packets = packets = index.packets
        self._damaged: set[int] = set()
        self._sources: list[int] = []  # The sorted places from which on frames are spoilt.
        self._keyframe = next((place for place, each in enumerate(packets) if each.is_key), 0)
        for place, packet in enumerate(packets):
            if packet.follows_loss and not packet.is_key:
                insort(self._sources, place)
            if packet.is_damaged:
                self.add(place)

    def add(self, place: int) -> None:
        self._damaged.add(place)
        if place < len(self._packets) and self._packets[place].is_reference:
            insort(self._sources, place)

    def decode(self, decoder: Any, packet: Any, place: int) -> list[Any]:
        """Decode a packet, or flush the decoder with None, and note what it calls damaged."""
        try:
            frames: list[Any] = decoder.decode(packet)
        except av.FFmpegError:
            self.add(place)
            return []
        for frame in frames:
            if frame.is_corrupt and frame.pts is not None:
                self.add(frame.pts)
        return frames

    def fault(self, place: int, is_key: bool) -> str | None:
        """Say why a frame is unusable, if it is. Ask in the order of showing.

        So the frames that are decoded after a keyframe but shown before it, which may be predicted
        from both sides, are judged with the group before.
        """
        if is_key:
            self._keyframe = place
        if place in self._damaged:
            return DAMAGED
        first = bisect_left(self._sources, self._keyframe)
        is_spoilt = first < len(self._sources) and self._sources[first] <= place
        return DEPENDENT if not is_key and (is_spoilt or place < self._keyframe) else None


def _pixels(frame: Any) -> Array:
    """Return RGB. A 16-bit format keeps its bits, since the camera may fill only some of them."""
    check_size(frame.width, frame.height)
    is_deep = frame.format.components[0].bits == 16 and "yuv" not in frame.format.name
    return np.ascontiguousarray(frame.to_ndarray(format="rgb48le" if is_deep else "rgb24"))
