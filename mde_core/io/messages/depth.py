"""Decodes depth images by their fields alone: raw, compressed and compressedDepth."""

import struct
from typing import Any

import numpy as np

from mde_core.io.depth_unit import DepthUnit
from mde_core.io.messages.images import stored_pixels
from mde_core.utils.arrays import MAX_SIDE, Array
from mde_core.utils.errors import InputError
from mde_core.utils.files.images import decode_pixels
from mde_core.utils.units import MM

RAW_TYPES = {"32fc1": "f4", "16uc1": "u2", "mono16": "u2"}
# compressedDepth's header. A float's code is `a / metres + b`, which wraps past 16 bits.
QUANTISATION = struct.Struct("<4xff")
LARGEST_CODE = 65535
NEAREST_WALL, USUAL_WALL = 2 * MM, 10 * MM
RVL_SIZE = struct.Struct("<II")


def holds_depth(encoding: str) -> bool:
    """Whether an Image's encoding, or a CompressedImage's format, is one of depth."""
    return encoding.lower().startswith(("32fc1", "16uc1")) or "compresseddepth" in encoding.lower()


def decode_depth(message: Any, unit: DepthUnit | None = None) -> Array:
    """Return H x W float32 metres, with NaN where the depth is unknown.

    With no `unit`, floats are metres and integers millimetres (REP 118).
    """
    stored = _decode_compressed(message) if hasattr(message, "format") else _decode_raw(message)
    if stored.ndim != 2 or stored.dtype.str[1:] not in RAW_TYPES.values():
        raise InputError("depth must have one channel, of 32-bit floats or 16-bit integers")
    if unit:
        return unit.to_metres(stored)
    depth = stored.astype(np.float32)
    if stored.dtype.kind == "u":
        depth /= np.float32(1 / MM)
    np.copyto(depth, np.nan, where=depth <= 0)
    return depth


def _decode_raw(message: Any) -> Array:
    if (kind := RAW_TYPES.get(message.encoding.lower())) is None:
        raise InputError(f"depth must be 32FC1 or 16UC1, not {message.encoding[:32]!r}")
    return stored_pixels(message, kind)[..., 0]


def _decode_compressed(message: Any) -> Array:
    source, _, codec = message.format.lower().partition(";")
    data = memoryview(message.data)
    if "compresseddepth" not in codec:
        return decode_pixels(data)
    body = data[QUANTISATION.size :]
    codes = decode_rvl(body) if "rvl" in codec else decode_pixels(body)
    if source.strip() != "32fc1" or codes.dtype != np.uint16:
        return codes
    a, b = QUANTISATION.unpack_from(data)
    if not (a > 0 and b < 1):
        raise InputError("the compressedDepth header is damaged")
    nearest = a / (LARGEST_CODE - b)
    if nearest > USUAL_WALL or (nearest > NEAREST_WALL and codes.max() > 0.95 * LARGEST_CODE):
        raise InputError(
            f"compressedDepth has garbled all that is nearer than {nearest / MM:.0f} mm. Record "
            "raw depth, or give the publisher config/compressed_depth.yaml"
        )
    metres = np.float32(a) / (codes - np.float32(b))
    metres[codes == 0] = np.nan
    return metres


def decode_rvl(data: memoryview) -> Array:
    """Decode RVL (Wilson, Fast Lossless Depth Image Compression, 2017) to H x W uint16.

    The data is a list of numbers: a count of zero pixels, a count of others, a step to each of
    those, and so on. Each is a string of nibbles with three bits of it and one that says "more".
    """
    width, height = RVL_SIZE.unpack_from(data) if len(data) > RVL_SIZE.size + 3 else (0, 0)
    if not (0 < width <= MAX_SIDE and 0 < height <= MAX_SIDE):
        raise InputError("the RVL image is damaged")
    numbers = _rvl_numbers(data[RVL_SIZE.size :])
    is_step, is_set = np.zeros(len(numbers), bool), np.zeros(width * height, bool)
    read = written = 0
    while written < len(is_set) and read + 2 <= len(numbers):
        zeros, others = numbers[read : read + 2].tolist()
        is_step[read + 2 : read + 2 + others] = True
        is_set[written + zeros : written + zeros + others] = True
        read, written = read + 2 + others, written + zeros + others
    if written != len(is_set) or read > len(numbers):
        raise InputError("the RVL image is damaged")
    zigzag, pixels = numbers[is_step], np.zeros(len(is_set), np.uint16)
    pixels[is_set] = np.cumsum((zigzag >> 1) ^ -(zigzag & 1), dtype=np.int32)
    return pixels.reshape(height, width)


def _rvl_numbers(data: memoryview) -> Array:
    # Nibbles fill each little-endian word from its top.
    octets = np.frombuffer(data, "<u4", len(data) // 4).byteswap().view(np.uint8)
    nibbles = np.stack([octets >> 4, octets & 15], axis=-1).ravel()
    last = np.flatnonzero(nibbles < 8)
    numbers = nibbles[last].astype(np.int32)
    # The last nibble is the highest, so each earlier one of the same number is shifted in below.
    longer = np.flatnonzero(np.diff(last, prepend=-1) > 1)
    for back in range(1, 10):
        numbers[longer] = numbers[longer] << 3 | nibbles[last[longer] - back] & 7
        before = last[longer] - back - 1
        longer = longer[(before >= 0) & (nibbles[before] >= 8)]
    return numbers
