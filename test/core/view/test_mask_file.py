import struct
import zlib

import cv2
import numpy as np
import pytest
from surrounds import tissue

from mde_core import Framing, MdeError

HIDDEN = np.zeros((120, 120), bool)
HIDDEN[16:40, 8:72] = True
WHITE, BLACK, RED, CLEAR = (255, 255, 255, 255), (0, 0, 0, 255), (237, 28, 36, 255), (0, 0, 0, 0)
PHOTO = np.dstack([tissue(120), np.full((120, 120), 255)])


def png(pixels, colour_type, **chunks):
    """OpenCV writes neither palettes nor grey with alpha."""
    header = struct.pack(">IIBBBBB", *pixels.shape[1::-1], 8, colour_type, 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.tobytes() for row in pixels))
    data = b"\x89PNG\r\n\x1a\n"
    for name, body in {"IHDR": header, **chunks, "IDAT": rows, "IEND": b""}.items():
        chunk = name.encode() + body
        data += struct.pack(">I", len(body)) + chunk + struct.pack(">I", zlib.crc32(chunk))
    return data


def saved(path, canvas, paint, mode="RGBA"):
    rgba = np.where(HIDDEN[..., None], paint, canvas).astype(np.uint8)
    if mode == "P":
        palette = {"PLTE": bytes(canvas[:3] + paint[:3]), "tRNS": bytes([canvas[3], paint[3]])}
        path.write_bytes(png(np.uint8(HIDDEN), 3, **palette))
    elif mode == "LA":
        path.write_bytes(png(rgba[..., 2:], 4))
    else:
        cv2.imwrite(str(path), rgba[..., {"L": [0], "RGB": [2, 1, 0], "RGBA": [2, 1, 0, 3]}[mode]])
    return path


@pytest.mark.parametrize(
    ("canvas", "paint", "mode"),
    [
        (WHITE, BLACK, "L"),
        (WHITE, CLEAR, "RGBA"),
        (WHITE, (255, 255, 255, 0), "RGBA"),
        (WHITE, (255, 255, 255, 0), "LA"),
        (WHITE, (255, 255, 255, 0), "P"),
        (WHITE, RED, "RGB"),
        (WHITE, RED, "P"),
        (WHITE, (255, 242, 0, 255), "RGB"),
        (WHITE, (195, 195, 195, 255), "L"),
        (RED, BLACK, "RGB"),
        (CLEAR, BLACK, "RGBA"),
        ((255, 255, 255, 0), BLACK, "RGBA"),
        (PHOTO, CLEAR, "RGBA"),
    ],
)
def test_masks_as_paint_programs_save_them(tmp_path, canvas, paint, mode):
    usable = Framing.parse(mask_file=saved(tmp_path / "mask.png", canvas, paint, mode)).usable
    np.testing.assert_array_equal(usable, ~HIDDEN)


@pytest.mark.parametrize("paint", [BLACK, RED])
def test_a_jpeg_mask(tmp_path, paint):
    usable = Framing.parse(mask_file=saved(tmp_path / "mask.jpg", WHITE, paint, "RGB")).usable
    assert not usable[HIDDEN].any()
    assert usable[~HIDDEN].mean() > 0.99


@pytest.mark.parametrize("white", [1, 65535])
def test_a_16_bit_mask(tmp_path, white):
    cv2.imwrite(str(tmp_path / "mask.png"), np.uint16(~HIDDEN * white))
    np.testing.assert_array_equal(Framing.parse(mask_file=tmp_path / "mask.png").usable, ~HIDDEN)


@pytest.mark.parametrize(
    ("canvas", "paint", "cause"),
    [
        (WHITE, WHITE, "hides nothing"),
        (CLEAR, CLEAR, "hides nothing"),
        (BLACK, BLACK, "hides all"),
        (PHOTO, RED, "not a mask"),
        (CLEAR, RED, "may keep or hide"),
    ],
)
def test_a_mask_that_says_nothing_clear_is_refused(tmp_path, canvas, paint, cause):
    with pytest.raises(MdeError, match=cause):
        Framing.parse(mask_file=saved(tmp_path / "mask.png", canvas, paint))
