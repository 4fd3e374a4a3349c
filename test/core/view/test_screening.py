import cv2
import numpy as np
import pytest
from factories import border_mask

from mde_core import DepthEstimator, FieldOfView, Framing
from mde_core.io.sources.factory import open_input
from mde_core.utils.arrays import length, pixel_grid

SIDE, LENS = 320, FieldOfView(100)
RADIUS = length(pixel_grid(SIDE, SIDE) / SIDE - (0.45, 0.55))[..., None]


def colour_bars(rng):
    bars = [[7, 6, 3, 2, 5, 4, 1, 0]] & np.array([[4], [2], [1]]) > 0
    return np.tile(bars.T.repeat(SIDE // 8, axis=0) * 191, (SIDE, 1, 1))


def cluttered_room(rng):
    picture = np.full((SIDE, SIDE, 3), 120, np.uint8)
    for _ in range(300):
        corner = rng.integers(0, SIDE, 2)
        colour = rng.integers(30, 220) + rng.integers(-20, 20, 3)
        cv2.rectangle(picture, corner, corner + rng.integers(-50, 50, 2), colour.tolist(), -1)
    return picture


PICTURES = {
    "too dark": lambda rng: 18 * np.exp(-6 * RADIUS**2) * (1, 0.9, 0.9),
    "washed out": lambda rng: 255 - 1500 * np.maximum(RADIUS - 0.38, 0) ** 1.5 * (0.3, 1, 1),
    "against the wall": lambda rng: np.exp(-2 * RADIUS**2) * (230, 70, 50),
    "test pattern": colour_bars,
    "outside the patient": cluttered_room,
}


def captured(picture, border, rng):
    noisy = picture + rng.normal(0, 2, (SIDE, SIDE, 3))
    return (noisy.clip(0, 255) * border_mask(border, SIDE, SIDE)[..., None]).astype(np.uint8)


@pytest.mark.parametrize("border", ["none", "circle"])
@pytest.mark.parametrize("reason", PICTURES)
def test_a_picture_with_no_depth_is_refused_with_its_reason(estimator, rng, reason, border):
    frame = estimator(captured(PICTURES[reason](rng), border, rng), LENS)
    assert reason in frame.refusal
    assert np.isnan(frame.depth).all()


def test_screening_can_be_turned_off(rng):
    estimator = DepthEstimator.load(framing=Framing(screening=False))
    assert estimator(captured(cluttered_room(rng), "none", rng), LENS).refusal is None


@pytest.mark.slow
def test_airways_of_any_look_are_answered(estimator, mde, tmp_path):
    assert mde("render", "--out", tmp_path, "--scatter", "--frames", 60, "--size", 128) is None
    assert (
        sum(bool(estimator(each.rgb, each.calibration).refusal) for each in open_input(tmp_path))
        <= 1
    )


@pytest.mark.parametrize("colour", [(30, 90, 200), (200, 200, 200), (240, 220, 40)])
def test_an_instrument_in_view_is_no_reason(estimator, sequence_folder, colour):
    for item in open_input(sequence_folder):
        cv2.line(item.rgb, (150, 170), (105, 105), colour, 30)
        assert estimator(item.rgb, item.calibration).refusal is None
