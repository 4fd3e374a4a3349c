"""What a video's packets say before any is decoded: which frames it has, and which are missing."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import av
import numpy as np
from tqdm import tqdm

from mde_core.io.video.h264 import Picture, SliceHeaders
from mde_core.io.video.timestamps import FrameTimes
from mde_core.utils.arrays import Array
from mde_core.utils.errors import InputError

NOT_A_VIDEO = "not an image, or a video that can be decoded"
STATE_THEIR_LENGTH = ("mov", "matroska", "asf", "flv", "mxf")  # FFmpeg estimates the others'.
NAL_CODECS = ("h264", "hevc")  # They number their pictures, and escape their zeros.
# What a disk or a download leaves for data that it lost. Zeros may only pad a unit's end.
ZERO_FILL = {
    **dict.fromkeys(NAL_CODECS, re.compile(rb"\x00" * 32 + rb"[^\x00\x01]")),
    **dict.fromkeys(("vp8", "vp9"), re.compile(rb"\x00" * 32)),
}
TS_PACKET_SIZES = (188, 192, 204)  # Bytes: plain, with a time code, and with error correction.
MOST_B_FRAMES = 4  # In a row, as encoders are usually set.
UNKNOWN_LENGTH = 2**30  # Frames, in the header of an AVI that FFmpeg wrote to a pipe.
# Before release 19, PyAV stops at a title that is not UTF-8 unless it is told otherwise.
ANY_METADATA: dict[str, Any] = (
    {"metadata_errors": "replace"} if int(av.__version__.partition(".")[0]) < 19 else {}
)


@dataclass
class Packet:
    stamp: float  # Seconds.
    is_key: bool = False
    is_shown: bool = True  # Not so if an edit cuts it off, or if it is a frame's second field.
    is_reference: bool = True
    is_damaged: bool = False
    follows_loss: bool = False  # A picture that it may depend on is missing just before it.
    is_read: bool = True  # Not so if only the file's index knows of it.
    is_stamped: bool = True  # Not so if FFmpeg has counted on from an earlier packet's time.


def open_video(path: Path) -> tuple[Any, Any]:
    """Return the container, which the caller closes, and its video stream."""
    try:
        # An absolute path is never taken for a URL.
        container = av.open(str(path.resolve()), **ANY_METADATA)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except av.FFmpegError as error:
        raise InputError(f"{path}: {NOT_A_VIDEO}; it may be damaged or cut short") from error
    stream = container.streams.best("video")
    # FFmpeg would play a text file as a terminal's screen.
    if stream is None or stream.codec_context is None or container.format.name == "tty":
        container.close()
        raise InputError(f"{path}: {NOT_A_VIDEO}")
    return container, stream


def read_packets(container: Any, *streams: Any) -> Iterator[Any]:
    """Yield packets as far as the file can be read. Its stated length shows an early end."""
    with suppress(av.FFmpegError):
        yield from (packet for packet in container.demux(*streams) if packet.size)


class VideoIndex:
    """One pass over a video's packets."""

    def __init__(self, path: Path, default_rate: float) -> None:
        self.packets: list[Packet] = []  # In the order of decoding.
        container, stream = open_video(path)
        with container:
            self.pixel_aspect = float(stream.sample_aspect_ratio or 1)
            self._period = 1 / float(stream.guessed_rate or default_rate)
            self._is_avi = container.format.name == "avi"
            end = self._scan(container, stream)
            self.truncation = self._truncation(container, stream, end)
            # A transport stream states no length, but its packets have one.
            self.is_unfinished = container.format.name == "mpegts" and all(
                container.size % size for size in TS_PACKET_SIZES
            )
            reorders, codec = stream.codec_context.has_b_frames, stream.codec_context.name
        # The packets that hold a frame, by their places in `packets`.
        self.shown = np.flatnonzero([packet.is_shown for packet in self.packets])
        if not self.shown.size:
            raise InputError(f"{path}: {NOT_A_VIDEO}")
        stamps, keyframes = np.array(
            [(self.packets[each].stamp, self.packets[each].is_key) for each in self.shown]
        ).T
        self.timeline = FrameTimes.of(stamps, keyframes, self._period)
        self.numbers = np.full(len(self.packets), -1)  # Each packet's frame.
        self.numbers[self.shown[self.timeline.packets]] = self.timeline.numbers
        # As in AVI, which stamps packets in the order of decoding, whatever order they show in.
        self.decoder_gives_order = bool(reorders and (np.diff(self.timeline.packets) > 0).all())
        # The places of the packets at which another recording begins.
        self.joins = np.flatnonzero(np.isin(self.numbers, list(self.timeline.restarts))).tolist()
        self.untimed = self._untimed()
        self._excuse_joins()
        self._find_lost_references(codec_shows_loss=codec in NAL_CODECS)

    def start_for(self, number: int) -> int:
        """Return the place of a packet from which this frame decodes as it does in a whole pass.

        A frame may be predicted from before its own keyframe, so this is the keyframe before that.
        """
        keys = [
            place
            for place, packet in enumerate(self.packets)
            if packet.is_key and not packet.is_damaged and 0 <= self.numbers[place] <= number
        ]
        return keys[-2] if len(keys) > 2 else 0

    def _scan(self, container: Any, stream: Any) -> float:
        """Fill `packets`, and return the time at which the last of any stream ends."""
        context, tick = stream.codec_context, float(stream.time_base)
        headers = SliceHeaders(context.extradata or b"") if context.name == "h264" else None
        # After damage FFmpeg numbers an AVI's packets on as if none were missing. The index knows.
        entries = stream.index_entries if self._is_avi else ()
        unread = {entry.pos: entry.timestamp * tick for entry in entries if entry.size}
        end, stamp, zero_filled = 0.0, -self._period, []
        zero_fill = ZERO_FILL.get(context.name)
        is_mpeg = container.format.name in ("mpeg", "mpegts")
        everything = read_packets(container)
        for packet in tqdm(everything, "index the video", unit="packet", delay=2, leave=False):
            ticks = packet.dts if self._is_avi or packet.pts is None else packet.pts
            if ticks is not None:
                end = max(end, float((ticks + (packet.duration or 0)) * packet.time_base))
            if packet.stream.index != stream.index:
                continue
            data = bytes(packet) if zero_fill else b""
            picture = headers.read(data) if headers else Picture()
            if zero_fill and zero_fill.search(data):
                zero_filled.append(len(self.packets))
            is_frame = not picture.is_second_field
            stamp = stamp + self._period * is_frame if ticks is None else ticks * tick
            if unread:  # Its places are those of the chunks' 8-byte headers.
                stamp = unread.pop((packet.pos or 0) - 8, stamp)
            self.packets.append(
                Packet(
                    stamp,
                    packet.is_keyframe,
                    is_frame and not packet.is_discard,
                    picture.is_reference,
                    packet.is_corrupt,
                    picture.follows_loss,
                    # Of the frames in one packet of an MPEG stream, only the first has a time.
                    is_stamped=packet.pos is not None or not is_mpeg,
                )
            )
        # Decoders take zeros for pixels. In most packets, they are a maker's private data.
        for place in zero_filled if 2 * len(zero_filled) < len(self.packets) else ():
            self.packets[place].is_damaged = True
        if self._is_avi:
            self._add_unread(sorted(unread.values()))
            return max((packet.stamp for packet in self.packets), default=0) + self._period
        return end

    def _add_unread(self, stamps: list[float]) -> None:
        places = np.searchsorted([packet.stamp for packet in self.packets], stamps).tolist()
        for place, stamp in reversed(list(zip(places, stamps, strict=True))):
            self.packets.insert(place, Packet(stamp, is_damaged=True, is_read=False))

    def _truncation(self, container: Any, stream: Any, end: float) -> str | None:
        stated = 0.0
        if self._is_avi:
            stated = float(stream.frames % UNKNOWN_LENGTH * stream.time_base)
        elif container.format.name.startswith(STATE_THEIR_LENGTH):
            stated = (container.duration or 0) / av.time_base
        # The last frame may be shown for longer than its packet says.
        is_early = end < stated - max(3 * self._period, min(1.0, 0.1 * stated))
        if is_early or any(entry.pos >= container.size for entry in stream.index_entries):
            return f"its picture ends at {end:.1f} of {stated:.1f} s"
        return None

    def _untimed(self) -> set[int]:
        """Return the numbers of the frames that may lie on either side of a gap."""
        numbers, places = self.timeline.numbers, self.shown[self.timeline.packets]
        stamped = [rank for rank, place in enumerate(places) if self.packets[place].is_stamped]
        return {
            number
            for before, after in pairwise(stamped)
            if numbers[after] - numbers[before] > after - before
            for number in numbers[before + 1 : after].tolist()
        }

    def _excuse_joins(self) -> None:
        """Where transport streams were joined, the demuxer blames the last packets before."""
        for start in self.joins:
            for packet in self.packets[max(start - 2, 0) : start]:
                packet.is_damaged = not packet.is_read

    def _find_lost_references(self, codec_shows_loss: bool) -> None:
        """Mark the gaps in time where packets may have gone missing after encoding.

        A frame that the recorder dropped leaves the keyframes the usual number of packets apart,
        and a lost packet leaves them the usual number of frames apart. Where neither holds, the
        rest of the group is given up, unless the codec shows a loss by itself.
        """
        places, numbers = self.shown[self.timeline.packets], self.timeline.numbers
        keys = [rank for rank, place in enumerate(places) if self.packets[place].is_key]
        usual = _usual_group([(b - a, numbers[b] - numbers[a]) for a, b in pairwise(keys)])
        gaps = np.flatnonzero(np.diff(numbers) > 1) + 1  # The ranks of the frames after each.
        if self._is_avi:  # FFmpeg stores a late start as a gap after the first frame.
            gaps = gaps[gaps > 1]
        for start, end in pairwise([*keys, len(places)] if gaps.size else []):
            own = gaps[slice(*np.searchsorted(gaps, [start, end], "right"))]
            if not own.size:
                continue
            is_last = end == len(places)
            frames = (numbers[-1] + 1 if is_last else numbers[end]) - numbers[start]
            if is_last:
                is_dropped, is_lost = end - start <= usual < frames, False
            else:
                is_dropped = end - start == usual
                is_lost = bool(usual and frames % usual == 0 and (end - start) % usual)
            if is_lost or not (is_dropped or codec_shows_loss):
                self._spoil_from(own[0], start, places)

    def _spoil_from(self, gap: int, keyframe: int, places: Array) -> None:
        """Mark the first packet that may depend on a frame that is missing before rank `gap`."""
        rank = gap
        # Frames that are shown just before it may have been predicted from it too.
        reorders = self.decoder_gives_order or (np.diff(places[keyframe : gap + 8]) < 0).any()
        if reorders:
            rank = max(gap - MOST_B_FRAMES, keyframe + 1)
        for place in places[rank : gap + 1]:
            self.packets[place].follows_loss = True


def _usual_group(groups: list[tuple[int, int]]) -> int:
    """Return the encoder's keyframe interval, or 0, from each group's packets and frames."""
    if whole := Counter(packets for packets, frames in groups if packets == frames):
        return whole.most_common(1)[0][0]
    # A slow recorder drops frames in every group, so only the packets' count stays the same.
    counts = {packets for packets, _ in groups}
    return counts.pop() if len(counts) == 1 < len(set(groups)) else 0
