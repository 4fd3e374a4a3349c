from dataclasses import replace

import cv2
import numpy as np
import pytest
from surrounds import laid_on, outline, tissue

from mde_core import Camera, DepthEstimator, Framing, MdeError
from mde_core.geometry.camera import Border
from mde_core.geometry.lens import EQUIDISTANT

RGB = laid_on("black", tissue(270), outline("circle", 270))[0]
BORDER = Border(323.5, 134.5, 126.9, 126.9, is_round=True)
CAMERA = Camera(480, 270, 150, 150, 325, 133, EQUIDISTANT)


@pytest.fixture
def estimator(estimator):
    """These drawn pictures are so soft that the model may take them for a smeared lens."""
    return DepthEstimator(estimator.backend, Framing(screening_threshold=0))


def zoomed(factor, rgb=RGB):
    return cv2.warpAffine(rgb, cv2.getRotationMatrix2D((323.5, 134.5), 0, factor), (480, 270))


def matrix_times(factor, camera=CAMERA):
    values = {name: factor * getattr(camera, name) for name in ("fx", "fy", "cx", "cy")}
    return replace(camera, **values)


@pytest.mark.parametrize(
    ("rgb", "camera", "cause"),
    [
        (RGB[:, ::-1], CAMERA, "mirrored or turned"),
        (RGB[::-1, ::-1], CAMERA, "mirrored or turned"),
        (RGB, matrix_times(2 / 3), "another resolution"),
        (RGB, matrix_times(1.5), "another resolution"),
        (tissue(270), matrix_times(0.5, Camera(270, 270, 150, 150, 135, 135)), "binning"),
    ],
)
def test_a_calibration_for_another_picture_is_refused_with_the_cause(estimator, rgb, camera, cause):
    frame = estimator(rgb, camera)
    assert cause in frame.refusal
    assert np.isnan(frame.depth).all()


def test_a_matrix_that_leaves_no_view_at_all_is_an_error_with_the_cause(estimator):
    with pytest.raises(MdeError, match="binning"):
        estimator(RGB, matrix_times(0.4))


def test_a_rigid_scope_passes_and_stranger_optics_can_be_allowed(estimator):
    assert estimator(RGB, replace(CAMERA, cx=323.5 + 0.28 * 127)).refusal is None
    strange = replace(CAMERA, cx=323.5 + 0.45 * 127)
    assert "check_calibration" in estimator(RGB, strange).refusal
    trusting = DepthEstimator(estimator.backend, Framing(check_calibration=False))
    assert trusting(RGB, strange).refusal is None


def test_a_crop_or_a_region_of_interest_may_lie_off_centre(estimator):
    rgb, camera = tissue(400), Camera(400, 400, 200, 200, 200, 200, EQUIDISTANT)
    assert estimator(rgb[:260, :260], camera.cropped(0, 0, 260, 260)).refusal is None
    cropping = DepthEstimator(
        estimator.backend, Framing.parse("0,0,260,260", screening_threshold=0)
    )
    assert cropping(rgb, camera).refusal is None


@pytest.mark.parametrize("factor", [0.9, 1.08, 1.5, 3.5])
def test_a_recorded_border_shows_a_zoom_in_the_first_frame(estimator, tmp_path, factor):
    replace(CAMERA, border=BORDER).to_yaml(tmp_path / "camera.yaml")
    camera = Camera.from_yaml(tmp_path / "camera.yaml")
    assert "does not fit" in estimator(zoomed(factor), camera).refusal
    assert estimator(RGB, camera).refusal is None
    assert estimator(cv2.resize(RGB, (960, 540)), camera).refusal is None


def test_a_recorded_border_shows_a_picture_that_moved_a_little(estimator):
    moved = np.roll(RGB, -30, axis=1)
    assert estimator(moved, CAMERA).refusal is None
    assert "has moved" in estimator(moved, replace(CAMERA, border=BORDER)).refusal


@pytest.mark.parametrize("text", ["[1, 2, 3]", "[1, 2, 0, 4]", "[1, 2, .nan, 4]", "wide"])
def test_a_broken_border_is_named(tmp_path, text):
    CAMERA.to_yaml(path := tmp_path / "camera.yaml")
    path.write_text(f"{path.read_text()}round_border: {text}\n")
    with pytest.raises(MdeError, match="border"):
        Camera.from_yaml(path)


@pytest.mark.slow
@pytest.mark.parametrize("shape", ["circle", "octagon"])
@pytest.mark.parametrize("step", [0.975, 1.025])
def test_small_zooms_add_up_while_the_scope_moves(estimator, shape, step):
    def frame(index, factor):
        rgb = laid_on("black", tissue(270, index), outline(shape, 270))[0]
        return estimator(zoomed(0.85 * factor, rgb), CAMERA)

    refusals = [frame(index, step ** (index // 2)).refusal for index in range(10)]
    assert refusals[:4] == [None] * 4
    assert "zoomed" in refusals[-1]
    assert frame(11, 1).refusal is None


def test_a_circle_that_grows_between_unrelated_frames_is_a_zoom(estimator):
    assert estimator(RGB, CAMERA).refusal is None
    other = laid_on("black", tissue(270, 5), outline("circle", 270))[0]
    assert "zoomed" in estimator(zoomed(1.3, other), CAMERA).refusal


def test_a_smaller_circle_over_the_same_picture_is_a_mask(estimator):
    assert estimator(RGB, CAMERA).refusal is None
    inside = np.hypot(*np.ogrid[-134.5:135, -323.5:156]) < 105
    assert estimator(RGB * inside[..., None], CAMERA).refusal is None
