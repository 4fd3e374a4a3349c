import bags
import numpy as np
import pytest
from factories import raw_image

from mde_core.io.messages.depth import decode_depth, decode_rvl
from mde_core.utils.errors import InputError
from mde_core.utils.files.images import encode_image


@pytest.fixture
def millimetres(rng):
    return rng.integers(2, 100, (20, 30)).astype(np.uint16) * (rng.random((20, 30)) < 0.8)


def metres(millimetres):
    return np.where(millimetres, millimetres / 1000, np.nan).astype(np.float32)


ENCODERS = {
    "32FC1": lambda mm: raw_image(metres(mm), "32FC1", padding=3),
    "32FC1, 0 for unknown": lambda mm: raw_image((mm / 1000).astype(">f4"), "32FC1"),
    "16UC1": lambda mm: raw_image(mm.astype(">u2"), "16UC1", padding=2),
    "png": lambda mm: bags.compressed(0, encode_image(mm, ".png"), "16UC1; png compressed "),
    "compressedDepth 16": lambda mm: bags.compressed_depth(0, mm),
    "compressedDepth 16 rvl": lambda mm: bags.compressed_depth(0, mm, "rvl"),
    "compressedDepth 32": lambda mm: bags.compressed_depth(0, metres(mm), ""),
    "compressedDepth 32 rvl": lambda mm: bags.compressed_depth(0, metres(mm), "rvl"),
}


@pytest.mark.parametrize("kind", ENCODERS)
def test_every_encoding_gives_metres(millimetres, kind):
    depth = decode_depth(ENCODERS[kind](millimetres))
    assert depth.dtype == np.float32
    np.testing.assert_allclose(depth, metres(millimetres), rtol=1e-3)


def test_beyond_range_stays_apart_from_unknown():
    stored = np.array([[np.inf, -np.inf], [np.nan, 0]], np.float32)
    expected = [[np.inf, np.nan], [np.nan, np.nan]]
    np.testing.assert_array_equal(decode_depth(raw_image(stored, "32FC1")), expected)


@pytest.mark.parametrize(("quantisation", "nearest"), [(100, 152), (20, 6)])
def test_compressed_depth_that_overflowed_is_refused(quantisation, nearest):
    ramp = np.linspace(0.003, 0.05, 600, dtype=np.float32).reshape(20, 30)
    with pytest.raises(InputError, match=f"nearer than {nearest} mm"):
        decode_depth(bags.compressed_depth(0, ramp, "png", quantisation, 10))


@pytest.mark.parametrize("seed", range(10))
def test_rvl_round_trips_and_notices_a_cut(seed):
    rng = np.random.default_rng(seed)
    pixels = rng.integers(0, 2 ** rng.integers(1, 17), (17, 40)).astype(np.uint16)
    pixels[rng.integers(17) :: 3] = 0
    data = memoryview(bags.rvl(pixels))
    np.testing.assert_array_equal(decode_rvl(data), pixels)
    with pytest.raises(InputError):
        decode_rvl(data[: rng.integers(len(data))])
