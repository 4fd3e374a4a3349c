"""Strict JPEG decoding. OpenCV fills in what it cannot decode, and the result looks whole."""

import re
import struct
from collections.abc import Iterator
from contextlib import suppress

import simplejpeg

from mde_core.utils.arrays import Array
from mde_core.utils.errors import InputError

MAGIC = b"\xff\xd8"
END, SCAN, RESTART_INTERVAL = b"\xff\xd9", b"\xff\xda", b"\xff\xdd\x00\x04"
JFIF, START_OF_SCAN = 0xE0, 0xDA
FRAME_HEADERS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
MARKER = re.compile(rb"\xff[\x01-\xfe]")
UNUSED_FIELDS = "Invalid SOS parameters"
EXTRA_BYTES = re.compile(r"(\d+) extraneous bytes before marker 0x(\w\w)")
DAMAGE = "Corrupt JPEG data: "
ALIGNMENT = 8  # USB cameras round each restart interval up to a whole word of memory.


def decode_jpeg(data: bytes | memoryview, colorspace: str = "RGB") -> Array:
    """Decode to height x width x channels, and refuse a JPEG whose decoder reports damage."""
    with suppress(ValueError):
        return simplejpeg.decode_jpeg(data, colorspace, strict=True)
    if _is_cut(tidied := _with_tidy_header(data)):
        raise InputError("the JPEG is cut short")
    try:
        try:
            return simplejpeg.decode_jpeg(tidied, colorspace, strict=True)
        except ValueError as error:
            if not _is_harmless(str(error), tidied):
                raise
        return simplejpeg.decode_jpeg(tidied, colorspace, strict=False)
    except ValueError as error:
        cause = str(error).removeprefix(DAMAGE)
        raise InputError(f"the JPEG is damaged ({cause})") from error


def is_damaged(data: bytes) -> bool:
    """Whether the decoder loses its place in the pixels. It decodes at its smallest size."""
    try:
        simplejpeg.decode_jpeg(data, "GRAY", min_height=1, min_width=1, strict=True)
    except ValueError as error:
        return str(error).startswith(DAMAGE) and not _is_harmless(str(error), data)
    return False


def stated_shape(data: bytes | memoryview) -> tuple[int, int, int]:
    """Return the header's width, height and number of channels, or zeros if it has none."""
    for marker, segment in _segments(data):
        if marker in FRAME_HEADERS and len(segment) > 9:
            height, width, channels = struct.unpack_from(">HHB", segment, 5)
            return width, height, channels
    return 0, 0, 0


def _segments(data: bytes | memoryview) -> Iterator[tuple[int, memoryview]]:
    """Yield the header's segments with their markers, and then the rest from the first scan on."""
    view, at = memoryview(data), len(MAGIC)
    while found := MARKER.search(view, at):
        start, marker = found.start(), found[0][1]
        if marker == START_OF_SCAN:
            yield marker, view[start:]
            return
        at = found.end() + int.from_bytes(view[start + 2 : start + 4], "big")
        yield marker, view[start:at]


def _with_tidy_header(data: bytes | memoryview) -> bytes:
    """Leave out padding and the JFIF revision, since a warning about those hides any later one."""
    return MAGIC + b"".join(segment for marker, segment in _segments(data) if marker != JFIF)


def _is_cut(data: bytes) -> bool:
    """Whether no end marker follows the last scan. Cameras pad after it, so search."""
    return data.rfind(END) <= data.rfind(SCAN)


def _is_harmless(warning: str, data: bytes) -> bool:
    """Whether the warning is about padding or a header's quirk, and not about the pixels."""
    if not (extra := EXTRA_BYTES.search(warning)):
        return warning.startswith(UNUSED_FIELDS)
    count, marker = int(extra[1]), int(extra[2], 16)
    # A decoder that has lost its place also ends early, but what it leaves over is not zeros.
    is_padding = bytes(count) + bytes([0xFF, marker]) in data
    return is_padding or (count < ALIGNMENT and RESTART_INTERVAL in data)
