"""RVL, a codec of compressedDepth (Wilson, Fast Lossless Depth Image Compression, 2017).

The data is a list of numbers: a count of zero pixels, a count of others, a step to each of those,
and so on. Each number is a string of nibbles with three bits of it and one that says "more".
"""

import struct

import numpy as np

from mde_core.utils.arrays import MAX_SIDE, Array
from mde_core.utils.errors import InputError

SIZE = struct.Struct("<II")


def decode_rvl(data: memoryview) -> Array:
    width, height = SIZE.unpack_from(data) if len(data) > SIZE.size + 3 else (0, 0)
    if not (0 < width <= MAX_SIDE and 0 < height <= MAX_SIDE):
        raise InputError("the RVL image is damaged")
    numbers = _numbers(data[SIZE.size :])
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


def _numbers(data: memoryview) -> Array:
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
