from dataclasses import astuple, replace

import cv2
import numpy as np
import pytest
from boards import filmed, printed, ray_error
from factories import LENSES, border_mask, make_camera, save_video

from mde_core import Camera
from mde_core.geometry.lens import Lens
from mde_core.runtime.pattern import tube_pattern
from mde_core.utils.files.images import write_image

WIDE = Camera(400, 320, 135, 136, 202, 157, LENSES["equidistant"])
CIRCLE = border_mask("circle", 400, 320)
PINHOLE = make_camera("plumb_bob", 400, 320)


@pytest.fixture
def calibrated(mde, tmp_path):
    """The camera that the command writes for these frames, or else its error."""

    def run(frames, *options):
        video, out = save_video(tmp_path / "board.mp4", frames), tmp_path / "new/camera.yaml"
        error = mde("calibrate", video, "--out", out, *options)
        assert out.exists() == (error is None)
        return error or Camera.from_yaml(out)

    return run


@pytest.mark.slow
@pytest.mark.parametrize(
    ("camera", "picture", "options"),
    [
        (WIDE, CIRCLE, []),
        (PINHOLE, None, []),
        (make_camera("pinhole"), None, ["--lens", "pinhole"]),
    ],
)
def test_a_checkerboard_gives_the_lens(calibrated, camera, picture, options):
    found = calibrated(filmed(printed(9, 7), camera, 16, picture, fill=0.8), *options)
    assert found.lens.model == camera.lens.model
    assert found.fx == pytest.approx(camera.fx, rel=0.005)
    assert ray_error(found, camera, picture) < 0.3
    if picture is None:
        assert found.border is None
    else:
        assert astuple(found.border) == pytest.approx((199.5, 159.5, 152, 152, True), abs=1)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 2])
def test_a_lens_of_over_180_degrees_is_calibrated(calibrated, seed):
    camera = Camera(520, 400, 150, 150, 262, 198, Lens("equidistant", (0.003, -0.008, 0, 0)))
    found = calibrated(filmed(printed(10, 7), camera, 13, sweep=0.45, fill=1.1, seed=seed))
    assert ray_error(found, camera, np.isfinite(camera.rays()[..., 0])) < 0.3


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(cv2, "aruco"), reason="this OpenCV has no ArUco")
@pytest.mark.parametrize(
    "layout", [(11, 8, "DICT_4X4_50", 0.72, False), (8, 8, "DICT_5X5_100", 0.6, True)]
)
def test_part_of_any_charuco_board_gives_the_lens(calibrated, layout):
    camera, circle = WIDE.resized(600, 480), border_mask("circle", 600, 480)
    found = calibrated(filmed(printed(*layout), camera, 14, circle, fill=1.3))
    assert ray_error(found, camera, circle) < 0.3


@pytest.mark.slow
@pytest.mark.parametrize("camera", [WIDE, PINHOLE, make_camera("pinhole", 400, 320)])
def test_a_board_that_is_never_tilted_is_refused(calibrated, camera):
    assert "tilt the board" in calibrated(filmed(printed(7, 6), camera, 12, tilt=0))


@pytest.mark.slow
def test_a_board_that_stays_in_the_middle_of_a_wide_lens_is_refused(calibrated):
    frames = filmed(printed(7, 6), WIDE, 16, CIRCLE, sweep=0.1, fill=0.4)
    assert "every edge" in calibrated(frames)


@pytest.mark.slow
def test_a_still_board_counts_once(calibrated):
    assert "only 1 distinct" in calibrated(list(filmed(printed(), PINHOLE, 1)) * 20)


def test_a_video_with_no_board_says_so(calibrated):
    assert "no checkerboard" in calibrated(tube_pattern(320, 240, phase) for phase in range(3))


@pytest.mark.slow
def test_bent_boards_are_left_out(calibrated):
    frames = list(filmed(printed(9, 7), PINHOLE, 18, fill=0.8))
    y, x = np.float32(np.mgrid[:320, :400])
    for index in (0, 5):
        frames[index] = cv2.remap(frames[index], x + 5 * np.sin(y / 25), y, cv2.INTER_LINEAR)
    assert ray_error(calibrated(frames), PINHOLE) < 0.3


@pytest.mark.slow
def test_a_crop_hides_a_second_camera_and_an_old_calibration_is_not_read(mde, tmp_path):
    scope = filmed(printed(7, 6), PINHOLE, 14, fill=0.7)
    room = filmed(printed(), WIDE, 14, seed=1)
    for index, pair in enumerate(zip(room, scope, strict=True)):
        write_image(tmp_path / f"{index}.png", np.hstack(pair))
    (out := tmp_path / "camera.yaml").write_text("broken")
    command = ["calibrate", tmp_path, "--out", out, "--crop", "400,0,400,320"]
    assert "--overwrite" in mde(*command)
    assert mde(*command, "--overwrite") is None
    assert ray_error(Camera.from_yaml(out).cropped(400, 0, 400, 320), PINHOLE) < 0.3


@pytest.mark.slow
@pytest.mark.parametrize(("sag", "stretch"), [(0.02, 1), (0, 1.08)])
def test_a_bowed_or_stretched_print_is_refused(calibrated, sag, stretch):
    sheet = cv2.resize(printed(9, 7), None, fx=stretch, fy=1)
    assert "is bowed" in calibrated(filmed(sheet, PINHOLE, 16, fill=0.8, sag=sag))


@pytest.mark.slow
def test_a_zoom_during_the_video_is_refused(calibrated):
    zoomed = replace(PINHOLE, fx=1.2 * PINHOLE.fx, fy=1.2 * PINHOLE.fy)
    frames = [*filmed(printed(9, 7), PINHOLE, 5, seed=1), *filmed(printed(9, 7), zoomed, 14)]
    assert "zoom fixed" in calibrated(frames)


@pytest.mark.slow
def test_the_wrong_kind_of_lens_is_refused(calibrated):
    wider, sheet = replace(WIDE, fx=110, fy=110), printed(9, 7)
    error = calibrated(filmed(sheet, wider, 14, CIRCLE, fill=0.8, sweep=0.75), "--lens", "pinhole")
    assert "leave out --lens" in error
