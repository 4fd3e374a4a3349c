"""Image files. Colour is RGB everywhere inside."""

from collections.abc import Callable
from io import BytesIO
from pathlib import Path

import cv2
import numpy as np

from mde_core.utils.arrays import MAX_SIDE, Array
from mde_core.utils.errors import InputError
from mde_core.utils.files import jpeg, tiff
from mde_core.utils.files.bit_depth import BitDepth
from mde_core.utils.files.folders import atomic_path, visible_files

TIFF_SUFFIXES = {".tif", ".tiff"}
JPEG_SUFFIXES = {".jpg", ".jpeg", ".jpe", ".jfif"}
IMAGE_SUFFIXES = {".png", ".bmp", ".webp", ".ppm", ".pgm", ".pnm", *JPEG_SUFFIXES, *TIFF_SUFFIXES}


def decode_pixels(data: bytes | memoryview) -> Array:
    """The pixels of an encoded image as stored, in OpenCV's channel order."""
    if data[:2] != jpeg.MAGIC:
        return _decode_with_opencv(data, cv2.IMREAD_UNCHANGED)
    width, height, channels = jpeg.stated_shape(data)
    check_size(width, height)
    if channels == 1:
        return jpeg.decode_jpeg(data, "GRAY")[..., 0]
    return jpeg.decode_jpeg(data, "BGR")


def decode_colour(data: bytes | memoryview) -> Array:
    """RGB in 8 or 16 bits. A calibration describes the stored grid, so orientation is ignored."""
    if data[:2] == jpeg.MAGIC:
        check_size(*jpeg.stated_shape(data)[:2])
        return jpeg.decode_jpeg(data)
    flags = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
    pixels = _decode_with_opencv(data, flags)
    if pixels.dtype not in (np.uint8, np.uint16):
        raise InputError(f"pixels of type {pixels.dtype} are not supported; use 8 or 16 bits")
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)


def check_size(width: int, height: int) -> None:
    """Call this before decoding, since a few kilobytes can unpack to gigabytes."""
    if max(width, height) > MAX_SIDE:
        raise InputError(f"the image is {width}x{height}; sides may be up to {MAX_SIDE} px")


def _decode_with_opencv(data: bytes | memoryview, flags: int) -> Array:
    if data[:4] == b"\x89PNG":
        check_size(int.from_bytes(data[16:20], "big"), int.from_bytes(data[20:24], "big"))
    elif data[:4] in tiff.MAGICS:
        pages = tiff.TiffPages(BytesIO(data))
        data = next(map(pages.page, pages), b"")
    try:
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    except cv2.error:
        pixels = None
    if pixels is None:
        raise InputError("not a readable image (cut short, or an unknown format)")
    return pixels


def as_region(pixels: Array) -> Array:
    """Where a mask is not black, in any colour and at any bit depth."""
    return pixels > 0 if pixels.ndim == 2 else pixels[..., :3].max(axis=-1) > 0


def decode_rgb(data: bytes | memoryview) -> Array:
    """uint8 RGB of an image on its own. The frames of a stream share one `BitDepth`."""
    return BitDepth().to_8_bit(decode_colour(data))


def read_rgb(path: Path) -> Array:
    return _read(path, decode_rgb)


def read_colour(path: Path) -> Array:
    return _read(path, decode_colour)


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
