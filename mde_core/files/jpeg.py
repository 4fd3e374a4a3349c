"""Strict JPEG decoding. OpenCV fills in what it cannot decode, and the result looks whole."""

import re

import simplejpeg

from mde_core.arrays import Array
from mde_core.errors import InputError

MAGIC = b"\xff\xd8"
END, SCAN, RESTART_INTERVAL = b"\xff\xd9", b"\xff\xda", b"\xff\xdd\x00\x04"
HEADER_QUIRKS = re.compile("unknown JFIF revision|Invalid SOS parameters|Unknown Adobe color")
EXTRA_BYTES = re.compile(r"(\d+) extraneous bytes before marker 0x(\w\w)")
DAMAGE = "Corrupt JPEG data: "
ALIGNMENT = 8  # USB cameras round each restart interval up to a whole word of memory.


def decode_jpeg(data: bytes | memoryview, colorspace: str = "RGB") -> Array:
    """Decode to height x width x channels, and refuse a JPEG whose decoder reports damage."""
    try:
        try:
            return simplejpeg.decode_jpeg(data, colorspace, strict=True)
        except ValueError as error:
            if _is_cut(whole := bytes(data)):
                raise InputError("the JPEG is cut short") from error
            if not _is_harmless(str(error), whole):
                raise
        return simplejpeg.decode_jpeg(data, colorspace, strict=False)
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

    def number(start: int, length: int) -> int:
        return int.from_bytes(data[start : start + length], "big")

    at = len(MAGIC)
    while at < len(data):
        if number(at, 1) != 0xFF or (marker := number(at + 1, 1)) in (0, 0xFF):
            at += 1  # The decoder skips padding between segments too.
        elif 0xC0 <= marker <= 0xCF and marker not in (0xC4, 0xC8, 0xCC):
            return number(at + 7, 2), number(at + 5, 2), number(at + 9, 1)
        else:
            at += 2 + number(at + 2, 2)
    return 0, 0, 0


def _is_cut(data: bytes) -> bool:
    """Whether no end marker follows the last scan. Cameras pad after it, so search."""
    return data.rfind(END) <= data.rfind(SCAN)


def _is_harmless(warning: str, data: bytes) -> bool:
    """Whether the warning is about padding or a header's quirk, and not about the pixels."""
    if not (extra := EXTRA_BYTES.search(warning)):
        return bool(HEADER_QUIRKS.search(warning))
    count, marker = int(extra[1]), int(extra[2], 16)
    if not 0xD0 <= marker <= 0xD9:
        return True
    # A decoder that has lost its place also ends early, but what it leaves over is not zeros.
    is_padding = bytes(count) + bytes([0xFF, marker]) in data
    return is_padding or (count < ALIGNMENT and RESTART_INTERVAL in data)
