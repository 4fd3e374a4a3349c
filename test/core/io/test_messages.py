from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from factories import make_camera, raw_image

from mde_core import MdeError
from mde_core.io.messages.images import ENCODINGS, decode_camera_info, decode_image, decode_region
from mde_core.utils.files.images import encode_image

COLOUR = (200, 60, 30)
RGB = np.full((8, 12, 3), COLOUR, np.uint8)
Y, U, V = 100, 94, 192  # COLOUR in BT.601, video range.


def mosaic(pattern):
    cell = np.array([COLOUR["rgb".index(letter)] for letter in pattern], np.uint8)
    return np.tile(cell.reshape(2, 2), (4, 6))


def packed(*values):
    return np.tile(np.array(values, np.uint8).reshape(2, 2), (8, 6, 1))


def planar(*chroma):
    return np.vstack([np.full((8, 12), Y), np.tile(chroma, (4, 6))]).astype(np.uint8)


STORED = {
    "rgb8": RGB,
    "bgr8": RGB[..., ::-1],
    "8UC3": RGB[..., ::-1],
    "rgba8": np.dstack([RGB, RGB[..., 0]]),
    "bgra8": np.dstack([RGB[..., ::-1], RGB[..., 0]]),
    "rgb16": RGB.astype("<u2") * 257,
    "bgr16": (RGB[..., ::-1].astype("u2") * 256).astype(">u2"),
    "yuv422": packed(U, Y, V, Y),
    "yuv422_yuy2": packed(Y, U, Y, V),
    "nv12": planar(U, V),
    "nv21": planar(V, U),
    **{f"bayer_{pattern}8": mosaic(pattern) for pattern in ("rggb", "bggr", "gbrg", "grbg")},
    "bayer_grbg16": mosaic("grbg").astype("u2") * 16,
}


@pytest.mark.parametrize("encoding", STORED)
@pytest.mark.parametrize("padding", [0, 5])
def test_red_stays_red(encoding, padding):
    rgb = decode_image(raw_image(STORED[encoding], encoding, padding, height=8))
    assert rgb.dtype == np.uint8
    np.testing.assert_allclose(rgb, RGB, atol=2)


@pytest.mark.parametrize(
    ("encoding", "level"), [("mono8", np.uint8(200)), ("mono16", np.uint16(51400))]
)
def test_grey(encoding, level):
    assert (decode_image(raw_image(np.full((4, 4), level), encoding)) == 200).all()


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"data": b"\0" * 100}, "100 bytes"),
        ({"step": 0}, "step is 0"),
        ({"width": 0}, "size"),
        ({"height": 2**31}, "size"),
    ],
)
def test_malformed_images_name_the_cause(fault, cause):
    message = raw_image(RGB, "rgb8")
    vars(message).update(fault)
    with pytest.raises(MdeError, match=cause):
        decode_image(message)


def test_random_headers_decode_to_their_size_or_are_refused(rng):
    decoded = 0
    for _ in range(3000):
        width, height = rng.integers(0, 9, 2).tolist()
        message = SimpleNamespace(
            width=width,
            height=height,
            step=int(rng.integers(0, 70)),
            encoding=rng.choice([*ENCODINGS, "32FC1", ""]),
            is_bigendian=rng.integers(2),
            data=rng.bytes(int(rng.integers(0, 500))),
        )
        try:
            assert decode_image(message).shape == (height, width, 3)
            decoded += 1
        except MdeError:
            pass
    assert decoded > 300


@pytest.mark.parametrize(
    ("label", "data"),
    [
        ("jpeg", encode_image(RGB, ".jpg")),
        ("rgb8; jpeg compressed bgr8", encode_image(RGB, ".jpg") + b"\0" * 7),
        ("rgb8; png compressed rgb8", cv2.imencode(".png", RGB)[1].tobytes()),
        ("bayer_rggb8; png compressed ", encode_image(mosaic("rggb"), ".png")),
        ("rgb8; tiff compressed ", cv2.imencode(".tiff", RGB)[1].tobytes()),
    ],
    ids=["jpeg", "padded", "stored as rgb", "bayer", "tiff"],
)
def test_compressed_red_stays_red(label, data):
    np.testing.assert_allclose(decode_image(SimpleNamespace(format=label, data=data)), RGB, atol=3)


def test_a_bayer_camera_that_jpeg_turned_grey_stays_grey(rng):
    data = encode_image(rng.integers(0, 255, (16, 16), np.uint8), ".jpg")
    rgb = decode_image(SimpleNamespace(format="bayer_rggb8; jpeg compressed mono8", data=data))
    assert not np.ptp(rgb, axis=-1).any()


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
@pytest.mark.parametrize("kept", [0, 0.1, 0.6, 0.98])
def test_a_cut_picture_is_refused(suffix, kept, rng):
    data = encode_image(rng.integers(0, 255, (64, 64, 3), np.uint8), suffix)
    with pytest.raises(MdeError, match="cut short"):
        decode_image(SimpleNamespace(format="", data=data[: int(len(data) * kept)]))


def test_binning_and_roi_keep_each_pixels_ray():
    full = make_camera()
    message = SimpleNamespace(
        width=320,
        height=240,
        k=full.matrix.ravel(),
        distortion_model="equidistant",
        d=full.lens.coefficients,
        roi=SimpleNamespace(x_offset=40, y_offset=20, width=201, height=100),
        binning_x=2,
        binning_y=2,
    )
    camera = decode_camera_info(message)
    assert (camera.width, camera.height) == (100, 50)
    np.testing.assert_allclose(camera.rays()[10, 30], full.unproject(np.array([100.5, 40.5])))


@pytest.mark.parametrize(
    ("lit", "encoding"), [(np.uint16([1]), "mono16"), (np.uint8([0, 255, 0]), "rgb8")]
)
def test_a_mask_is_whatever_is_not_black(lit, encoding):
    region = np.eye(4, dtype=bool)
    assert (decode_region(raw_image(region[..., None] * lit, encoding)) == region).all()
