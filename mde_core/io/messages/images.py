"""Decodes sensor_msgs by their fields alone, so that no ROS is needed."""

from typing import Any, NamedTuple

import cv2
import numpy as np

from mde_core.geometry.camera import Camera
from mde_core.utils.arrays import MAX_SIDE, Array
from mde_core.utils.errors import CalibrationError, InputError
from mde_core.utils.files.bit_depth import BitDepth
from mde_core.utils.files.images import as_region, decode_colour, decode_pixels

# OpenCV names a Bayer pattern by its second row, ROS by its first.
_BAYER = {
    "rggb": cv2.COLOR_BayerBG2RGB,
    "bggr": cv2.COLOR_BayerRG2RGB,
    "gbrg": cv2.COLOR_BayerGR2RGB,
    "grbg": cv2.COLOR_BayerGB2RGB,
}
_FAMILIES: dict[str, tuple[int, int | None]] = {
    "rgb": (3, None),
    "bgr": (3, cv2.COLOR_BGR2RGB),
    "rgba": (4, cv2.COLOR_RGBA2RGB),
    "bgra": (4, cv2.COLOR_BGRA2RGB),
    "mono": (1, cv2.COLOR_GRAY2RGB),
    **{f"bayer_{pattern}": (1, code) for pattern, code in _BAYER.items()},
}
# encoding: (channels, bytes in a channel, conversion to RGB)
ENCODINGS: dict[str, tuple[int, int, int | None]] = {
    **{
        f"{family}{8 * size}": (channels, size, code)
        for family, (channels, code) in _FAMILIES.items()
        for size in (1, 2)
    },
    "8uc1": (1, 1, cv2.COLOR_GRAY2RGB),
    "8uc3": (3, 1, cv2.COLOR_BGR2RGB),
    "yuv422": (2, 1, cv2.COLOR_YUV2RGB_UYVY),
    "uyvy": (2, 1, cv2.COLOR_YUV2RGB_UYVY),
    "yuv422_yuy2": (2, 1, cv2.COLOR_YUV2RGB_YUY2),
    "yuyv": (2, 1, cv2.COLOR_YUV2RGB_YUY2),
    "nv12": (1, 1, cv2.COLOR_YUV2RGB_NV12),
    "nv21": (1, 1, cv2.COLOR_YUV2RGB_NV21),
}


class StoredImage(NamedTuple):
    """Pixels in a message's own 8 or 16 bits, with the conversion to RGB that is still to come."""

    pixels: Array
    conversion: int | None = None


def decode_image(message: Any, bit_depth: BitDepth | None = None) -> Array:
    """Decode an Image or a CompressedImage to H x W x 3 uint8 RGB, which may share its memory.

    Give the frames of one stream the same `bit_depth`, in their order.
    """
    return (bit_depth or BitDepth()).to_rgb(*decode_stored_image(message))


def decode_stored_image(message: Any) -> StoredImage:
    return _decode_compressed(message) if hasattr(message, "format") else _decode_raw(message)


def _layout(message: Any) -> tuple[int, int, int | None]:
    if (encoding := message.encoding.lower()) not in ENCODINGS:
        raise InputError(f"the encoding {encoding[:32]!r} is not supported; publish rgb8 or bgr8")
    return ENCODINGS[encoding]


def _decode_raw(message: Any) -> StoredImage:
    encoding = message.encoding.lower()
    channels, size, conversion = _layout(message)
    planar = encoding.startswith("nv")
    if ((planar or channels == 2) and message.width % 2) or (planar and message.height % 2):
        raise InputError(f"{encoding} needs even sides, not {message.width}x{message.height}")
    stored = stored_pixels(message, f"u{size}", channels, planar)
    pixels = np.ascontiguousarray(stored, f"=u{size}")
    return StoredImage(pixels[..., 0] if channels == 1 else pixels, conversion)


def stored_pixels(message: Any, kind: str, channels: int = 1, planar: bool = False) -> Array:
    """View an Image's data as rows x width x channels, with no copy. `kind` is a NumPy type."""
    dtype = np.dtype(f"{'>' if message.is_bigendian else '<'}{kind}")
    width, rows, step, size = message.width, message.height, message.step, dtype.itemsize
    if not (2 <= width <= MAX_SIDE and 2 <= rows <= MAX_SIDE):
        raise InputError(f"the image size {width}x{rows} is outside 2 to {MAX_SIDE} px")
    if planar:
        # Some drivers count the chroma plane into `step`, to keep step x height the data's size.
        step = width if 2 * step == 3 * width and len(message.data) == step * rows else step
        rows += rows // 2
    if step < width * channels * size:
        raise InputError(f"step is {step}, less than a row of {width} {message.encoding} pixels")
    if len(message.data) < step * rows:
        raise InputError(f"data holds {len(message.data)} bytes, and the image needs {step * rows}")
    shape, strides = (rows, width, channels), (step, channels * size, size)
    return np.ndarray(shape, dtype, message.data, strides=strides)


def _decode_compressed(message: Any) -> StoredImage:
    """image_transport writes `format` as `SOURCE_ENCODING; CODEC compressed STORED_ENCODING`."""
    source, _, stored = message.format.lower().partition(";")
    data = memoryview(message.data)
    if "compresseddepth" in stored:
        raise InputError("this is a compressed depth image, not a camera's frame")
    if source.startswith("bayer_") and source in ENCODINGS and "mono8" not in stored:
        mosaic = decode_pixels(data)
        is_mosaic = mosaic.ndim == 2 and mosaic.dtype in (np.uint8, np.uint16)
        if is_mosaic and (conversion := ENCODINGS[source][2]) is not None:
            return StoredImage(mosaic, conversion)
    rgb = decode_colour(data)
    # A TIFF is written with the channels in the source's order.
    is_swapped = "compressed rgb" in stored or ("tiff" in stored and source.startswith("rgb"))
    return StoredImage(rgb, cv2.COLOR_BGR2RGB if is_swapped else None)


def decode_region(message: Any) -> Array:
    """Return where a mask is not black. Reducing it to 8 bits would erase 16-bit ones."""
    if hasattr(message, "format"):
        return as_region(decode_pixels(memoryview(message.data)))
    channels, size, _ = _layout(message)
    return as_region(stored_pixels(message, f"u{size}", channels))


def is_calibrated(info: Any) -> bool:
    return bool(info.k[0])


def decode_camera_info(message: Any, rectified: bool = False) -> Camera:
    """Return the camera of the published images, after the region of interest and binning."""
    camera = Camera.from_ros(
        message.width, message.height, message.k, message.distortion_model, message.d
    )
    if rectified:
        camera = camera.rectified(message.p)
    roi = message.roi
    if roi.width and roi.height:
        if roi.x_offset + roi.width > camera.width or roi.y_offset + roi.height > camera.height:
            raise CalibrationError("the region of interest leaves the calibrated image")
        camera = camera.cropped(roi.x_offset, roi.y_offset, roi.width, roi.height)
    across, down = max(message.binning_x, 1), max(message.binning_y, 1)
    if (across, down) == (1, 1):
        return camera
    width, height = camera.width // across, camera.height // down
    return camera.cropped(0, 0, width * across, height * down).resized(width, height)
