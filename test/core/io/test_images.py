from contextlib import suppress
from dataclasses import replace
from io import BytesIO
from types import SimpleNamespace

import bags
import cv2
import numpy as np
import pytest
import tifffile
from factories import raw_image
from videos import numbered

from mde_core import MdeError
from mde_core.io.messages.images import decode_image
from mde_core.io.sources.discovery import find_all
from mde_core.io.sources.factory import open_input
from mde_core.utils.files.bit_depth import BitDepth
from mde_core.utils.files.images import decode_rgb, encode_image, read_rgb, write_image

RGB = numbered(0)
JPEG = encode_image(RGB, ".jpg")
PAGES = np.stack([numbered(number) for number in range(5)])
TURNED = [(274, "H", 1, 6)]


@pytest.mark.parametrize("bits", [10, 12, 14, 16])
def test_hot_pixels_and_rows_leave_the_bit_depth(bits, rng):
    deep = RGB.astype(np.uint16) << (bits - 8) | rng.integers(0, 2 ** (bits - 8), RGB.shape, "u2")
    expected = RGB.copy()
    for hot in (np.s_[0, 0], np.s_[32], np.s_[:, 48], np.s_[40:43, 20:23]):
        deep[hot], expected[hot] = 65535, 255
    np.testing.assert_array_equal(decode_image(raw_image(deep, "rgb16")), expected)


def test_a_mosaics_bit_depth_goes_by_its_brightest_colour():
    mosaic = np.tile(np.uint16([[30, 60], [60, 200]]) << 4, (32, 48))
    assert (decode_image(raw_image(mosaic, "bayer_bggr16")) == (200, 60, 30)).all()


def test_a_dim_frame_keeps_its_streams_bit_depth(tmp_path):
    frames, bit_depth = [RGB, RGB // 8, RGB], BitDepth()
    for number, rgb in enumerate(frames):
        write_image(tmp_path / f"{number}.png", deep := rgb.astype(np.uint16) << 4)
        np.testing.assert_array_equal(decode_image(raw_image(deep, "rgb16"), bit_depth), rgb)
    np.testing.assert_array_equal([frame.rgb for frame in open_input(tmp_path)], frames)


@pytest.mark.parametrize("kind", ["folder", "stack", "bag"])
def test_a_recording_that_starts_dim_is_not_brightened(tmp_path, kind):
    frames = [RGB // 8] * 3 + [RGB] * 2
    deep, path = [rgb.astype(np.uint16) << 4 for rgb in frames], tmp_path / "a.tif"
    if kind == "stack":
        tifffile.imwrite(path, np.stack(deep), photometric="rgb")
    elif kind == "bag":
        messages = [bags.image(bags.stamp_at(n), each) for n, each in enumerate(deep)]
        bags.write_bag(path, [(bags.IMAGES, replace(each, encoding="rgb16")) for each in messages])
    else:
        for number, each in enumerate(deep):
            write_image(path / f"{number}.png", each)
    np.testing.assert_array_equal([frame.rgb for frame in open_input(path)], frames)


@pytest.mark.parametrize(
    "data",
    [
        JPEG + bytes(99),
        JPEG[:-2] + bytes(99) + JPEG[-2:],
        JPEG.replace(b"\xff\xdb", b"\0\0\xff\xdb", 1),
        JPEG.replace(b"JFIF\0\1", b"JFIF\0\2"),
        JPEG.replace(b"\x11\0\x3f\0", b"\x11\0\0\0", 1),
    ],
    ids=["padded", "padded inside", "padded header", "revision", "scan fields"],
)
def test_a_cameras_quirks_are_no_damage(data):
    np.testing.assert_array_equal(decode_rgb(data), decode_rgb(JPEG))


@pytest.mark.parametrize(
    "data",
    [JPEG[:1500] + JPEG[2000:], JPEG[:2000] + JPEG[1500:]],
    ids=["part lost", "part twice"],
)
def test_a_damaged_jpeg_is_counted_and_gives_no_pixels(tmp_path, data):
    with pytest.raises(MdeError, match="damaged"):
        decode_image(SimpleNamespace(format="jpeg", data=data))
    for number, each in enumerate([JPEG, data, JPEG]):
        (tmp_path / f"{number}.jpg").write_bytes(each)
    source = open_input(tmp_path)
    assert [(frame.name, frame.number) for frame in source] == [("0", 0), ("2", 2)]
    assert "1: the JPEG is damaged" in source.problems()[0]


@pytest.mark.parametrize(
    "layout",
    [{}, {"bigtiff": True}, {"byteorder": ">", "rowsperstrip": 7}, {"compression": "zlib"}],
    ids=str,
)
@pytest.mark.parametrize("pages", [PAGES, PAGES.astype(np.uint16) << 4], ids=["8", "12"])
def test_a_tiff_with_pages_is_a_video_on_its_stored_grid(tmp_path, layout, pages):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, pages, photometric="rgb", extratags=TURNED, **layout)
    np.testing.assert_array_equal([frame.rgb for frame in open_input(path)], PAGES)
    assert find_all([tmp_path]) == [path]


def test_a_tiff_with_a_thumbnail_is_one_image(tmp_path):
    with tifffile.TiffWriter(path := tmp_path / "a.tif") as file:
        file.write(RGB[::4, ::4], subfiletype=1)
        file.write(RGB, extratags=TURNED)
    assert [frame.name for frame in open_input(path)] == ["a"]
    np.testing.assert_array_equal(read_rgb(path), RGB)


def test_a_cut_stack_is_an_error(tmp_path):
    cv2.imwritemulti(str(path := tmp_path / "a.tif"), list(PAGES))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(MdeError, match="cut short"):
        list(open_input(path))


@pytest.mark.parametrize("bigtiff", [False, True])
def test_a_garbled_tiff_is_read_or_refused(rng, bigtiff):
    tifffile.imwrite(file := BytesIO(), RGB[:8, :8], bigtiff=bigtiff, rowsperstrip=2)
    read = 0
    for _ in range(400):
        data = np.frombuffer(file.getvalue(), np.uint8).copy()
        data[rng.integers(4, 350, 3)] = rng.integers(0, 256, 3)
        with suppress(MdeError):
            read += decode_rgb(data.tobytes()).ndim == 3
    assert 0 < read < 400
