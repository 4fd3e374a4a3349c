import cv2
import numpy as np
import pytest
from surrounds import as_jpeg, laid_on, outline, tissue, with_inset

from mde_core import FieldOfView
from mde_core.view.content import tracker
from mde_core.view.content.border_scan import scan_border
from mde_core.view.content.tracker import SCAN_PERIOD
from mde_core.view.finder import picture_finder

SIDE, FOV = 360, FieldOfView(100)
SURROUNDS = [
    "two blacks",
    "nested blacks",
    "black row",
    "grey",
    "light grey",
    "white",
    "blue",
    "blue panel",
    "gradient",
    "grey gradient",
    "radial gradient",
    "noisy grey",
    "two blacks with text",
    "white with text",
    "grey with text that touches",
]
INSETS = {
    "inside": (350, 90, 100, 76),
    "jutting": (210, 230, 150, 110),
    "corner": (490, 240, 140, 110),
}


def assert_is_picture(found, truth, lost=0.03):
    assert (found & ~truth).sum() < 0.003 * truth.sum()
    assert (truth & ~found).sum() < lost * truth.sum()


def notched(kind):
    shape = outline("circle", SIDE).astype(np.uint8)
    if kind == "arc":
        return cv2.circle(shape, (180, -60), 140, 0, -1) > 0
    return cv2.rectangle(shape, (280, 140), (SIDE, 220), 0, -1) > 0


@pytest.mark.parametrize("shape", ["circle", "octagon", "box"])
@pytest.mark.parametrize("kind", SURROUNDS)
def test_one_frame_gives_the_picture_on_any_surround(kind, shape):
    rgb, truth = laid_on(kind, tissue(SIDE), outline(shape, SIDE))
    assert_is_picture(picture_finder()(as_jpeg(rgb)), truth)


@pytest.mark.parametrize("kind", ["gradient", "two blacks"])
def test_a_small_compressed_octagon_keeps_its_corners(kind):
    vivid = (tissue(240) * (1, 0.4, 0.6)).astype(np.uint8)
    rgb, truth = laid_on(kind, vivid, outline("octagon", 240))
    assert_is_picture(picture_finder()(as_jpeg(rgb, 75)), truth)


@pytest.mark.parametrize("kind", ["two blacks with text", "grey", "white", "blue panel"])
def test_the_surround_does_not_change_the_depth(estimator, kind):
    clean, inside = laid_on("black", tissue(SIDE), outline("circle", SIDE))
    expected = estimator(clean, FOV).depth
    estimator.reset()
    depth = estimator(laid_on(kind, tissue(SIDE), outline("circle", SIDE))[0], FOV).depth
    assert np.isnan(depth[~inside]).all()
    both = np.isfinite(depth + expected)
    assert np.abs(depth[both] / expected[both] - 1).mean() < 0.01


@pytest.mark.parametrize("notch", ["arc", "tab"])
@pytest.mark.parametrize("kind", ["black", "two blacks", "grey", "white", "blue"])
def test_a_notch_is_left_out(kind, notch):
    rgb, truth = laid_on(kind, tissue(SIDE), notched(notch))
    assert_is_picture(picture_finder()(as_jpeg(rgb)), truth, lost=0.05)


def test_a_notch_that_fades_into_shadow_is_found_by_staying_still():
    x, y = np.meshgrid(*[np.arange(SIDE)] * 2)
    shade = np.clip(np.hypot(x - 130, y - 60) / 50 - 0.5, 0.03, 1)[..., None]
    find, leaks = picture_finder(), []
    for step in range(6 * SCAN_PERIOD):
        if step % SCAN_PERIOD == 0:
            picture = (tissue(SIDE, step) * shade).astype(np.uint8)
            rgb, truth = laid_on("black", picture, notched("arc"))
        leaks.append((find(rgb) & ~truth).sum() / truth.sum())
    assert leaks[0] > 0.02
    assert leaks[-1] < 0.003


@pytest.mark.parametrize("content", ["framed", "grey", "black"])
@pytest.mark.parametrize("place", INSETS)
def test_an_inset_is_left_out_from_the_frame_that_it_appears_in(place, content):
    clean, whole = laid_on("black", tissue(SIDE), outline("circle", SIDE))
    other = {
        "framed": tissue(90, 1),
        "grey": tissue(90, 2)[..., [2, 2, 2]] // 2,
        "black": clean[:9, :9],
    }
    rgb, covered = with_inset(clean, other[content], INSETS[place], content == "framed")
    assert_is_picture(picture_finder()(as_jpeg(rgb)), whole & ~covered, lost=0.06)
    find = picture_finder()
    for _ in range(3):
        find(as_jpeg(clean))
    assert_is_picture(find(as_jpeg(rgb)), whole & ~covered, lost=0.06)
    for _ in range(SCAN_PERIOD + 1):
        found = find(clean)
    assert_is_picture(found, whole)


def test_a_faint_inset_is_left_out_at_once():
    clean, whole = laid_on("black", tissue(SIDE), outline("circle", SIDE))
    rgb, covered = with_inset(clean, clean[:9, :9], INSETS["inside"], framed=False)
    rgb[covered] = clean[covered] - 9
    find = picture_finder()
    for _ in range(3):
        find(clean)
    assert_is_picture(find(rgb), whole & ~covered, lost=0.06)


@pytest.mark.parametrize("kind", ["black", "grey", "gradient"])
def test_unrelated_stills_are_scanned_only_when_their_border_changes(kind, monkeypatch):
    find, circle, scans = picture_finder(), outline("circle", SIDE), []
    monkeypatch.setattr(
        tracker, "scan_border", lambda *given: scans.append(1) or scan_border(*given)
    )
    for seed in range(8):
        find(laid_on(kind, tissue(SIDE, seed) // (1 + seed % 2), circle)[0])
    assert len(scans) == 2
    rgb, truth = laid_on(kind, tissue(SIDE), np.pad(outline("circle", SIDE - 60), 30))
    assert_is_picture(find(rgb), truth)


def test_two_pictures_side_by_side_are_refused_with_the_remedy(estimator):
    rgb = np.hstack([tissue(SIDE), tissue(SIDE, 1) // 4 * 3])
    assert "mask_file" in estimator(rgb, FOV).refusal


@pytest.mark.parametrize("seed", range(12))
def test_a_plain_picture_loses_nothing(seed):
    assert picture_finder()(as_jpeg(tissue(SIDE, seed), 60)).all()


@pytest.mark.parametrize("thickness", [1, 2, 3])
@pytest.mark.parametrize("level", [0, 255])
def test_a_thin_frame_shows_an_inset_of_like_tissue(level, thickness):
    clean, whole = laid_on("black", tissue(SIDE), outline("circle", SIDE))
    rgb, covered = with_inset(clean, tissue(90, 1), (471, 223, 140, 110), framed=False)
    rgb[covered > cv2.erode(np.uint8(covered), None, iterations=thickness)] = level
    assert_is_picture(picture_finder()(as_jpeg(rgb)), whole & ~covered, lost=0.06)
