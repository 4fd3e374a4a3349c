import cv2
import numpy as np
import pytest
from factories import bordered_frame

from mde_core import Framing, MdeError
from mde_core.view.content.area import ContentArea
from mde_core.view.content.tracker import AreaTracker

BORDERS = [
    "circle",
    "off-centre circle",
    "cut circle",
    "circle in bars",
    "octagon",
    "pillarbox",
    "letterbox",
    "off-centre box",
    "none",
]


def assert_matches(area, truth):
    found = area.mask(*truth.shape[::-1])
    assert (found & ~truth).mean() < 0.001
    assert (truth & ~found).sum() < 0.015 * truth.sum()


def with_lumen(rgb, centre, radius, softness):
    shade = cv2.circle(np.ones(rgb.shape[:2], np.float32), centre, radius, 0, -1)
    return (rgb * cv2.GaussianBlur(shade, (0, 0), softness)[..., None]).astype(np.uint8)


@pytest.mark.slow
@pytest.mark.parametrize("kind", BORDERS)
@pytest.mark.parametrize(
    ("size", "black", "jpeg"), [((640, 400), 0, None), ((320, 200), 0, 80), ((1920, 1080), 16, 85)]
)
def test_the_first_frame_gives_the_area(kind, size, black, jpeg):
    rgb, truth = bordered_frame(kind, *size, black=black, jpeg=jpeg)
    assert_matches(AreaTracker().update(rgb), truth)


@pytest.mark.parametrize("kind", ["circle", "octagon", "pillarbox"])
def test_a_dim_noisy_frame_gives_the_area(kind, rng):
    rgb, truth = bordered_frame(kind)
    noisy = (0.25 * rgb + 16 + rng.normal(0, 2, rgb.shape)).astype(np.uint8)
    assert_matches(AreaTracker().update(noisy), truth)


@pytest.mark.parametrize("seed", range(40))
def test_a_black_lumen_anywhere_is_not_a_border(seed):
    rng = np.random.default_rng(seed)
    kind = ["none", "circle", "octagon", "pillarbox"][seed % 4]
    rgb, truth = bordered_frame(kind)
    centre = (int(rng.integers(640)), int(rng.integers(400)))
    rgb = with_lumen(rgb, centre, int(rng.integers(60, 150)), rng.choice([0.6, 4, 15]))
    assert_matches(AreaTracker().update(rgb), truth)


def test_a_straight_fold_across_one_corner_is_not_a_border():
    rgb, _ = bordered_frame("none")
    cv2.fillConvexPoly(rgb, np.array([[0, 0], [200, 0], [0, 180]]), (0, 0, 0))
    assert AreaTracker().update(rgb) == ContentArea.whole(640, 400)


def test_text_beside_the_picture_is_left_out():
    rgb, truth = bordered_frame("circle")
    for row in range(30, 200, 24):
        cv2.putText(rgb, "ID 12345", (6, row), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (255, 255, 255), 2)
    assert_matches(AreaTracker().update(rgb), truth)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["circle", "octagon", "pillarbox", "none"])
def test_the_area_stays_put_through_dark_and_black_frames(kind, rng):
    tracker = AreaTracker()
    first = tracker.update(bordered_frame(kind, jpeg=85)[0])
    for phase in range(12):
        rgb = bordered_frame(kind, phase=phase, jpeg=85)[0]
        assert tracker.update(rgb * 0) is None
        assert tracker.update(with_lumen(rgb, (int(rng.integers(640)), 0), 260, 20)) is first


@pytest.mark.parametrize(
    ("before", "after"),
    [("circle", "cut circle"), ("cut circle", "circle"), ("none", "octagon"), ("octagon", "none")],
)
def test_a_new_border_is_followed_at_once(before, after):
    tracker = AreaTracker()
    tracker.update(bordered_frame(before)[0])
    rgb, truth = bordered_frame(after)
    assert_matches(tracker.update(rgb), truth)


@pytest.mark.parametrize("text", ["0,10,400,300", " 0, 10, 400, 300 ", "[0 10 400 300]"])
def test_crops_as_typed(text):
    assert Framing.parse(text).rectangle == (0, 10, 400, 300)


@pytest.mark.parametrize("text", ["circle", "1,2,3", "-1,0,100,100", "0,0,0,0", "0,0,999,100"])
def test_bad_crops_are_refused(text):
    with pytest.raises(MdeError, match="crop"):
        Framing.parse(text).window(640, 400)


@pytest.mark.parametrize("blur", [2, 4, 7])
def test_a_soft_field_stop_is_a_border(blur):
    rgb, truth = bordered_frame("none")[0], bordered_frame("off-centre circle")[1]
    stop = cv2.GaussianBlur(truth.astype(np.float32), (0, 0), blur)
    area = AreaTracker().update((rgb * stop[..., None]).astype(np.uint8))
    assert area.circle == pytest.approx((379.5, 191.5, 170, 170), abs=2.5)


def test_a_masked_inset_that_touches_the_picture_does_not_hide_the_border():
    rgb, truth = bordered_frame("circle")
    usable = np.ones_like(truth)
    rgb[220:390, 10:200], usable[220:390, 10:200] = 180, False
    assert_matches(AreaTracker().update(rgb, usable), truth)


@pytest.mark.parametrize("kind", ["circle", "octagon", "pillarbox"])
def test_a_pop_up_beside_the_picture_leaves_the_area_alone(kind):
    tracker, rgb = AreaTracker(), bordered_frame(kind)[0]
    area = tracker.update(rgb)
    rgb[150:260, :200] = 200
    assert tracker.update(rgb) is area
