"""Reads H.264's slice headers (ITU-T H.264, 7.3), since FFmpeg conceals a lost reference silently.

Each reference picture advances `frame_num`. So a gap in it tells a picture that was lost after
encoding, which others depend on, from one that the recorder dropped before, which harms none.
"""

from collections.abc import Iterator
from typing import NamedTuple

SLICE, IDR_SLICE, SPS = 1, 5, 7
PROFILES_WITH_CHROMA_FORMAT = {44, 83, 86, 100, 110, 118, 122, 128, 134, 135, 138, 139, 244}
START_CODE = b"\0\0\1"
HEADER_BYTES = {SLICE: 24, IDR_SLICE: 24, SPS: 600}


class Picture(NamedTuple):
    is_reference: bool = True
    follows_loss: bool = False
    is_second_field: bool = False


class _Sps(NamedTuple):
    frame_num_bits: int
    allows_gaps: bool
    allows_fields: bool
    has_colour_planes: bool


class SliceHeaders:
    """Follows the pictures of one stream, in the order of decoding."""

    def __init__(self, extradata: bytes) -> None:
        self._sps: _Sps | None = None
        self._last_reference: int | None = None
        self._first_field: int | None = None
        # MP4 and Matroska put a length before each unit, and the others a start code.
        is_avcc = len(extradata) > 8 and extradata[0] == 1
        self._length_size = extradata[4] % 4 + 1 if is_avcc else 0
        self._first_picture(iter([extradata[8:]]) if is_avcc else self._units(extradata))

    def read(self, packet: bytes) -> Picture:
        """Describe a packet's picture. What cannot be parsed is left to the decoder to judge."""
        return self._first_picture(self._units(packet))

    def _first_picture(self, units: Iterator[bytes]) -> Picture:
        try:
            for unit in filter(None, units):
                if (kind := unit[0] % 32) == SPS:
                    self._sps = _read_sps(_Bits(unit[1 : HEADER_BYTES[kind]]))
                elif kind in (SLICE, IDR_SLICE) and self._sps:
                    bits = _Bits(unit[1 : HEADER_BYTES[kind]])
                    return self._picture(bits, self._sps, kind == IDR_SLICE, unit[0] >= 32)
        except ValueError:
            pass
        return Picture()

    def _picture(self, bits: "_Bits", sps: _Sps, is_idr: bool, is_reference: bool) -> Picture:
        bits.skip_codes(3)  # The first macroblock, the slice's type and its parameter set.
        bits.take(2 * sps.has_colour_planes)
        number = bits.take(sps.frame_num_bits)
        is_field = sps.allows_fields and bool(bits.take(1))
        is_second_field = is_field and self._first_field == number
        self._first_field = number if is_field and not is_second_field else None
        last, cycle = self._last_reference, 2**sps.frame_num_bits
        is_exempt = is_idr or is_second_field or sps.allows_gaps
        follows_loss = last is not None and not is_exempt and number != (last + 1) % cycle
        if is_reference or follows_loss:
            self._last_reference = number if is_reference else number - 1
        return Picture(is_reference, follows_loss, is_second_field)

    def _units(self, data: bytes) -> Iterator[bytes]:
        """Yield the start of each NAL unit."""
        size, longest = self._length_size, max(HEADER_BYTES.values())
        at = 0
        while size and at + size < len(data):
            yield data[at + size : at + size + longest]
            at += size + int.from_bytes(data[at : at + size], "big")
        while not size and (found := data.find(START_CODE, at)) >= 0:
            at = found + len(START_CODE)
            yield data[at : at + longest]


class _Bits:
    """Reads fixed-width numbers and exponential Golomb codes. Past the end is a ValueError."""

    def __init__(self, escaped: bytes) -> None:
        data = escaped.replace(b"\0\0\3", b"\0\0")
        self._value, self._left = int.from_bytes(data, "big"), 8 * len(data)

    def take(self, count: int) -> int:
        self._left -= count
        taken = self._value >> self._left
        self._value -= taken << self._left
        return taken

    def code(self) -> int:
        return self.take(2 * (self._left - self._value.bit_length()) + 1) - 1

    def skip_codes(self, count: int) -> None:
        for _ in range(count):
            self.code()


def _read_sps(bits: _Bits) -> _Sps:
    profile, has_colour_planes = bits.take(24) >> 16, False
    bits.skip_codes(1)
    if profile in PROFILES_WITH_CHROMA_FORMAT:
        is_444 = bits.code() == 3
        has_colour_planes = is_444 and bool(bits.take(1))
        bits.skip_codes(2)
        bits.take(1)
        for index in range((12 if is_444 else 8) * bits.take(1)):
            if bits.take(1):
                _skip_scaling_list(bits, 16 if index < 6 else 64)
    if (frame_num_bits := bits.code() + 4) > 16:
        raise ValueError("frame_num is too long")
    if (order_type := bits.code()) == 0:
        bits.skip_codes(1)
    elif order_type == 1:
        bits.take(1)
        bits.skip_codes(2)
        bits.skip_codes(bits.code())
    bits.skip_codes(1)
    allows_gaps = bool(bits.take(1))
    bits.skip_codes(2)
    return _Sps(frame_num_bits, allows_gaps, not bits.take(1), has_colour_planes)


def _skip_scaling_list(bits: _Bits, size: int) -> None:
    scale = 8
    for _ in range(size):
        code = bits.code()
        if not (scale := (scale + ((code + 1) // 2 if code % 2 else -code // 2)) % 256):
            return
