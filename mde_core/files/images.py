"""Image files. Colour is RGB everywhere inside."""

from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from mde_core.arrays import MAX_SIDE, Array
from mde_core.errors import InputError
from mde_core.files.folders import atomic_path, visible_files

IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm"}


def decode_pixels(data: bytes | memoryview, flags: int = cv2.IMREAD_UNCHANGED) -> Array:
    """The pixels of an encoded image as stored, in OpenCV's channel order."""
    encoded = np.frombuffer(data, np.uint8)
    # Some OpenCV builds fill in the rest of a cut JPEG with grey.
    if data[:2] == b"\xff\xd8" and _is_cut_jpeg(bytes(data)):
        raise InputError("the JPEG is cut short")
    if max(size := _stated_size(data)) > MAX_SIDE:
        raise InputError(f"the image is {size[0]}x{size[1]}; sides may be up to {MAX_SIDE} px")
    try:
        pixels = cv2.imdecode(encoded, flags)
    except cv2.error:
        pixels = None
    if pixels is None:
        raise InputError("not a readable image (cut short, or an unknown format)")
    return pixels


def _stated_size(data: bytes | memoryview) -> tuple[int, int]:
    """Of a PNG or a JPEG, where a few kilobytes can unpack to gigabytes. Zeros for the rest."""

    def number(start: int, length: int) -> int:
        return int.from_bytes(data[start : start + length], "big")

    if data[:4] == b"\x89PNG":
        return number(16, 4), number(20, 4)
    at = 2 if data[:2] == b"\xff\xd8" else len(data)
    while number(at, 1) == 0xFF:
        if number(at + 1, 1) in (0xC0, 0xC1, 0xC2):
            return number(at + 7, 2), number(at + 5, 2)
        at += 2 + number(at + 2, 2)
    return 0, 0


def _is_cut_jpeg(data: bytes) -> bool:
    """Whether no end marker follows the last scan. Cameras pad after it, so search."""
    return not data.endswith(b"\xff\xd9") and data.rfind(b"\xff\xd9") <= data.rfind(b"\xff\xda")


def to_8_bit(pixels: Array) -> Array:
    """10- and 12-bit cameras leave the top four of 16 bits empty, and would read as black."""
    if pixels.dtype == np.uint8:
        return pixels
    if pixels.dtype != np.uint16:
        raise InputError(f"pixels of type {pixels.dtype} are not supported; use 8 or 16 bits")
    return (pixels >> (4 if pixels.max() < 2**12 else 8)).astype(np.uint8)


def as_region(pixels: Array) -> Array:
    """Where a mask is not black, in any colour and at any bit depth."""
    return pixels > 0 if pixels.ndim == 2 else pixels[..., :3].max(axis=-1) > 0


def decode_rgb(data: bytes | memoryview) -> Array:
    # A calibration describes the stored grid, so EXIF rotation is ignored.
    flags = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
    return cv2.cvtColor(to_8_bit(decode_pixels(data, flags)), cv2.COLOR_BGR2RGB)


def read_rgb(path: Path) -> Array:
    return _read(path, decode_rgb)


def read_pixels(path: Path) -> Array:
    return _read(path, decode_pixels)


def _read(path: Path, decode: Callable[[bytes], Array]) -> Array:
    try:
        return decode(path.read_bytes())
    except (InputError, OSError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', error)}") from error


def encode_image(pixels: Array, suffix: str, jpeg_quality: int = 95) -> bytes:
    """Encode RGB or single-channel pixels in the format that `suffix` names."""
    stored = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR) if pixels.ndim == 3 else pixels
    options = [cv2.IMWRITE_JPEG_QUALITY, jpeg_quality] if suffix == ".jpg" else []
    return cv2.imencode(suffix, stored, options)[1].tobytes()


def write_image(path: Path, pixels: Array, jpeg_quality: int = 95) -> None:
    with atomic_path(path) as partial:
        partial.write_bytes(encode_image(pixels, path.suffix, jpeg_quality))


def list_images(folder: Path) -> list[Path]:
    return [path for path in visible_files(folder) if path.suffix.lower() in IMAGE_SUFFIXES]
