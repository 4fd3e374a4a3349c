from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from factories import border_mask, bordered_frame, make_camera
from msgspec import structs

from mde_core import DepthEstimator, FieldOfView, Framing, MdeError
from mde_core.evaluation.metrics import mean_scores, score_frame
from mde_core.sim.appearance import Appearance
from mde_core.sim.renderer import Renderer
from mde_core.sim.scope import Scope
from mde_core.sim.trajectory import scatter
from mde_core.sim.variation import procedural_airway
from mde_core.utils.files.images import write_image

FOV = FieldOfView(100)


@pytest.fixture(scope="module")
def unseen_patients():
    rng = np.random.default_rng(404)
    airways = [procedural_airway(rng) for _ in range(2)]
    return [(Renderer(airway), scatter(airway, 20, rng)) for airway in airways]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("degrees", "border"),
    [
        pytest.param(70, "none", marks=pytest.mark.xfail(reason="d1 is 0.59", strict=True)),
        (105, "octagon"),
        pytest.param(140, "round", marks=pytest.mark.xfail(reason="shape is 0.069", strict=True)),
    ],
)
def test_one_model_serves_narrow_and_wide_scopes(estimator, unseen_patients, degrees, border, rng):
    scope = Scope.equidistant(200, 200, FieldOfView(degrees), border)
    scores = mean_scores(
        score_frame(estimator(view.rgb, scope.camera).depth, view.depth)
        for renderer, poses in unseen_patients
        for view in renderer.views(scope, poses, Appearance(), rng)
    )
    # The model of 0.5.0 met these bounds, and a better trained one should meet them all again.
    assert scores.absrel < 0.25
    assert scores.shape_absrel < 0.065
    assert scores.d1 > 0.6
    assert scores.answered > 0.98


def test_depth_is_nan_outside_the_content_only(estimator):
    rgb, inside = bordered_frame("circle")
    depth = estimator(rgb, FOV).depth
    assert (depth.shape, depth.dtype) == (inside.shape, np.float32)
    assert np.isnan(depth[~inside]).all()
    assert (depth[inside] > 0).mean() > 0.99


def test_the_field_of_view_refers_to_the_circle(estimator):
    camera = estimator(bordered_frame("off-centre circle")[0], FOV).camera
    assert camera.fx == pytest.approx(340 / np.radians(100), rel=0.005)
    assert (camera.cx, camera.cy) == pytest.approx((379.5, 191.5), abs=0.5)


def test_earlier_frames_do_not_change_a_frames_depth(estimator):
    rgb = bordered_frame("circle", jpeg=90)[0]
    alone = estimator(rgb, FOV).depth
    estimator(bordered_frame("octagon", 320, 200)[0], FieldOfView(80))
    estimator(bordered_frame("circle", phase=2, jpeg=90)[0], FOV)
    assert np.nanmean(np.abs(estimator(rgb, FOV).depth / alone - 1)) < 0.002


def test_a_result_is_not_overwritten_by_the_next(estimator):
    rgb = bordered_frame("none")[0]
    expected = estimator(rgb, FOV).depth
    unread = estimator(rgb, FOV)
    estimator(bordered_frame("none", phase=3)[0], FOV)
    np.testing.assert_array_equal(unread.depth, expected)


@pytest.mark.parametrize("colour", [16, 128, (0, 135, 0), (0, 0, 255), 255])
def test_a_blank_frame_gets_no_depth(estimator, colour, rng):
    rgb = rng.normal(colour, 4, (240, 320, 3)).clip(0, 255).astype(np.uint8)
    frame = estimator(rgb, make_camera())
    assert np.isnan(frame.depth).all()
    assert "blank" in frame.refusal


def test_a_crop_gives_the_depth_of_that_part_alone(estimator, rng):
    scope = bordered_frame("circle", 400, 400)[0]
    both = np.hstack([rng.integers(0, 255, (400, 300, 3), np.uint8), scope])
    depth = DepthEstimator(estimator.backend, Framing.parse("300,0,400,400"))(both, FOV).depth
    assert np.isnan(depth[:, :300]).all()
    assert np.nanmean(np.abs(depth[:, 300:] / estimator(scope, FOV).depth - 1)) < 0.005


def test_crop_none_answers_on_the_border_too(estimator):
    whole = DepthEstimator(estimator.backend, Framing.parse("none", screening=False))
    assert not np.isnan(whole(bordered_frame("circle")[0], FOV).depth).any()


@pytest.mark.parametrize("white", [1, 255])
def test_masked_pixels_get_no_depth_and_have_no_effect(estimator, tmp_path, white):
    usable = border_mask("none", 640, 400)
    usable[150:200, 100:220] = False
    write_image(tmp_path / "mask.png", usable.astype(np.uint8) * white)
    masked = DepthEstimator(estimator.backend, Framing.parse(mask_file=tmp_path / "mask.png"))
    rgb = bordered_frame("none")[0]
    clean = masked(rgb, FOV).depth
    np.testing.assert_array_equal(np.isnan(clean), ~usable)
    rgb[~usable] = 255
    np.testing.assert_array_equal(masked(rgb, FOV).depth, clean)


@pytest.mark.parametrize(
    ("rgb", "camera", "cause"),
    [
        (bordered_frame("none")[0], None, "needs the camera"),
        (bordered_frame("none")[0], FieldOfView(15), "spans 15 degrees"),
        (np.zeros((64, 64, 3), np.float32), FOV, "uint8"),
        (np.zeros((64, 64), np.uint8), FOV, "H x W x 3"),
        (np.zeros((2, 2, 3), np.uint8), FOV, "2x2"),
    ],
)
def test_refusals_name_the_cause(estimator, rgb, camera, cause):
    with pytest.raises(MdeError, match=cause):
        estimator(rgb, camera)


@pytest.mark.parametrize("width", [480, 586, 720])
def test_a_round_picture_on_pixels_that_are_not_square(estimator, width):
    rgb, inside = bordered_frame("circle")
    frame = estimator(cv2.resize(rgb, (width, 400)), FOV)
    assert frame.camera.fx / frame.camera.fy == pytest.approx(width / 640, rel=0.005)
    assert np.isnan(frame.depth).mean() == pytest.approx(1 - inside.mean(), abs=0.005)


def test_the_field_of_view_refers_to_what_a_mask_leaves(estimator):
    screen = np.full((400, 640, 3), 90, np.uint8)
    screen[50:350, 300:600] = bordered_frame("none", 300, 300)[0]
    usable = np.zeros((400, 640), bool)
    usable[50:350, 300:600] = True
    camera = DepthEstimator(estimator.backend, Framing(usable=usable))(screen, FOV).camera
    assert (camera.fx, camera.cx) == pytest.approx((300 / np.radians(100), 449.5))


def test_likely_mistakes_are_named(estimator, tmp_path):
    with pytest.raises(MdeError, match=r"Camera\.from_yaml"):
        estimator(bordered_frame("none")[0], "camera.yaml")
    (tmp_path / "best.safetensors").touch()
    with pytest.raises(MdeError, match=r"is a folder.*best\.safetensors"):
        DepthEstimator.load(tmp_path)
    assert DepthEstimator.load("bundled").card == estimator.card


def test_a_bare_matrix_for_a_pose_names_tracking(estimator):
    with pytest.raises(MdeError, match=r"Tracking\(seconds, pose\)"):
        estimator(bordered_frame("none")[0], FOV, np.eye(4))


def test_two_threads_get_the_depth_of_their_own_frames(estimator):
    frames = [bordered_frame("circle", 320, 200, phase)[0] for phase in (0, 3)]
    expected = [estimator(rgb, FOV).depth for rgb in frames]
    with ThreadPoolExecutor(2) as pool:
        depths = list(pool.map(lambda rgb: estimator(rgb, FOV).depth, frames * 10))
    np.testing.assert_array_equal(depths, expected * 10)


def test_a_lens_at_the_limit_of_the_served_range_is_taken(estimator, monkeypatch):
    monkeypatch.setattr(estimator, "card", structs.replace(estimator.card, fov_deg=(90, 110)))
    assert estimator(bordered_frame("circle")[0], FieldOfView(90)).view.degrees < 90
    with pytest.raises(MdeError, match="spans 88 degrees"):
        estimator(bordered_frame("circle")[0], FieldOfView(88.5))
