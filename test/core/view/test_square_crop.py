"""A ViT's view, with and without a scope of its own."""

import cv2
import numpy as np
import pytest
import torch
from factories import bordered_frame, make_camera, tilted_plane

from mde_core import Camera, DepthEstimator, FieldOfView, Framing, MdeError
from mde_core.pipeline.outputs.cloud import point_cloud
from mde_core.runtime.pattern import tube_pattern
from mde_core.view.frame import DepthFrame
from mde_core.view.grid import Grid
from mde_core.view.model_view import ModelView

RGB, PICTURE = bordered_frame("off-centre circle", 320, 240)
CAMERA = make_camera()
SCOPE = ModelView(CAMERA, PICTURE, 56, "square_crop").optics


def test_the_view_is_the_middle_square_resized():
    rgb = tube_pattern(200, 112)
    view = ModelView(
        make_camera(width=200, height=112), np.ones((112, 200), bool), 56, "square_crop"
    )
    expected = cv2.resize(rgb[:, 44:156], (56, 56), interpolation=cv2.INTER_AREA)
    np.testing.assert_allclose(view.from_frame(rgb), expected, atol=1)
    depth = view.to_frame(np.full((56, 56), 0.02, np.float32), 0.1)
    assert np.flatnonzero(np.isfinite(depth).all(axis=0)).tolist() == list(range(44, 156))
    assert np.isfinite(depth).sum() == 112**2


@pytest.mark.parametrize("lens", ["pinhole", "plumb_bob", "equidistant"])
def test_a_plane_comes_back_as_a_plane(lens):
    view = ModelView(make_camera(lens), PICTURE, 154, "square_crop")
    frame = DepthFrame(RGB, view, tilted_plane(view.camera.rays()).astype(np.float32), 0.1)
    cloud = point_cloud(frame, Grid.reduced(view))
    heights = 0.2 * cloud["x"] - 0.1 * cloud["y"] + cloud["z"]
    assert np.isfinite(heights).sum() > 0.95 * PICTURE.sum()
    np.testing.assert_allclose(heights[np.isfinite(heights)], 0.02, rtol=2e-3)


@pytest.mark.slow
def test_depth_needs_no_calibration_and_points_do(vit_file):
    estimator = DepthEstimator.load(vit_file())
    frame = estimator(RGB)
    assert frame.camera is None
    assert np.isfinite(frame.depth).sum() > 0.97 * PICTURE.sum()
    np.testing.assert_allclose(frame.depth, estimator(RGB, CAMERA).depth, rtol=2e-3)
    with pytest.raises(MdeError, match="need the camera's calibration"):
        point_cloud(frame, Grid.reduced(frame.view))
    with pytest.raises(MdeError, match="need the camera's calibration"):
        Grid.rectified(frame.view)


@pytest.mark.slow
@pytest.mark.parametrize("scale", [1, 3])
def test_a_model_tied_to_a_scope_brings_its_calibration(vit_file, scale):
    rgb = cv2.resize(RGB, None, fx=scale, fy=scale, interpolation=cv2.INTER_NEAREST)
    camera = DepthEstimator.load(vit_file(scope=SCOPE))(rgb).camera
    assert camera.lens == CAMERA.lens
    expected = CAMERA.resized(320 * scale, 240 * scale)
    np.testing.assert_allclose(camera.matrix, expected.matrix, rtol=0.02)


@pytest.mark.parametrize("other", [FieldOfView(90), Camera(320, 240, 240, 240, 190, 120)])
def test_another_scope_is_refused(vit_file, other):
    estimator = DepthEstimator.load(vit_file(scope=SCOPE))
    assert estimator(RGB, CAMERA).refusal is None
    with pytest.raises(MdeError, match="not the scope that the model learnt on"):
        estimator(RGB, other)


def banner(rows, columns=np.s_[:]):
    usable = np.ones((240, 320), bool)
    usable[rows, columns] = False
    return Framing(usable=usable)


@pytest.mark.parametrize(
    "framing", [banner(np.s_[:45]), Framing.parse("130,60,130,130"), Framing.parse("none")]
)
def test_the_models_own_lens_is_not_laid_on_a_cut_or_padded_picture(vit_file, framing):
    with pytest.raises(MdeError, match="not the scope that the model learnt on: its picture"):
        DepthEstimator.load(vit_file(scope=SCOPE), framing=framing)(RGB)


def test_text_masked_inside_the_picture_changes_no_calibration(vit_file):
    framing = banner(np.s_[100:130], np.s_[160:240])
    camera = DepthEstimator.load(vit_file(scope=SCOPE), framing=framing)(RGB).camera
    np.testing.assert_allclose(camera.matrix, CAMERA.matrix, rtol=0.02)


def test_a_saturated_output_is_out_of_range_and_no_wall(vit_file):
    estimator = DepthEstimator.load(vit_file())
    torch.nn.init.constant_(estimator.backend._network.head.conv3.bias, 30)
    depth = estimator(RGB).depth
    assert set(depth[~np.isnan(depth)]) == {np.inf}


@pytest.mark.slow
def test_a_tied_model_can_be_exported_and_timed(vit_file, mde, tmp_path):
    assert mde("export", vit_file(scope=SCOPE), "--out", tmp_path / "model.onnx") is None
    quick = "--size", "320x200", "--seconds", 1, "--no-node"
    assert mde("benchmark", "--model", tmp_path / "model.onnx", *quick) is None


def test_predict_needs_no_camera(vit_file, mde, tmp_path):
    cv2.imwrite(str(tmp_path / "frame.png"), RGB[..., ::-1])
    words = "predict", tmp_path / "frame.png", "--out", tmp_path, "--preview"
    assert mde(*words, "--model", vit_file()) is None
    expected = DepthEstimator.load(vit_file())(RGB).depth
    np.testing.assert_array_equal(np.load(tmp_path / "depth/frame.npy"), expected)
