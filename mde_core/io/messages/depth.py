"""Decodes depth images by their fields alone: raw, compressed and compressedDepth."""

import struct
from typing import Any

import numpy as np

from mde_core.io.depth_unit import DepthUnit
from mde_core.io.messages.images import stored_pixels
from mde_core.io.messages.rvl import decode_rvl
from mde_core.utils.arrays import Array
from mde_core.utils.errors import InputError
from mde_core.utils.files.images import decode_pixels
from mde_core.utils.units import MM

RAW_TYPES = {"32fc1": "f4", "16uc1": "u2", "mono16": "u2"}
# compressedDepth's header. A float's code is `a / metres + b`, which wraps past 16 bits.
QUANTISATION = struct.Struct("<4xff")
LARGEST_CODE = 65535
NEAREST_WALL, USUAL_WALL = 2 * MM, 10 * MM


def holds_depth(encoding: str) -> bool:
    """From an Image's encoding, or a CompressedImage's format."""
    return encoding.lower().startswith(("32fc1", "16uc1")) or "compresseddepth" in encoding.lower()


def decode_depth(message: Any, unit: DepthUnit | None = None) -> Array:
    """float32 metres, NaN where unknown.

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
