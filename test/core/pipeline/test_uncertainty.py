import json
from dataclasses import replace

import numpy as np
import pytest
from factories import bordered_frame, frame_of, make_camera, tilted_plane

from mde_core import DepthEstimator, FieldOfView, Framing, MdeError
from mde_core.evaluation.metrics import score_uncertainty
from mde_core.io.messages.topics import UNCERTAINTY
from mde_core.io.sources.factory import open_input
from mde_core.pipeline.outputs.topics import FrameTopics, Style
from mde_core.runtime.reference import Reference
from mde_core.sim.dataset import render_dataset
from mde_core.sim.simulation import Simulation
from mde_core.utils.files.images import read_rgb
from mde_core.view.frame import Scale


def unsure(frame, shape=0.03, scale=0.04):
    deviation = np.full_like(frame.view_depth, shape)
    return replace(frame, shape_deviation=deviation, scale=Scale(deviation=scale))


def test_it_joins_the_errors_of_shape_and_scale():
    frame = unsure(frame_of(make_camera(), tilted_plane))
    np.testing.assert_allclose(frame.uncertainty, 0.05 * frame.depth, rtol=1e-5)


def test_it_is_nan_and_infinite_where_the_depth_is(estimator):
    frame = estimator(bordered_frame("circle")[0], FieldOfView(110))
    frame = replace(frame, model_range=float(np.nanmedian(frame.depth)))
    for kind in (np.isnan, np.isposinf):
        assert kind(frame.depth).any()
        np.testing.assert_array_equal(kind(frame.uncertainty), kind(frame.depth))
    makers = FrameTopics()(frame, Style(invalid_as_zero=True))
    depth, uncertainty = (
        np.frombuffer(makers[n]().values["data"], "f4") for n in ("depth", UNCERTAINTY)
    )
    np.testing.assert_array_equal(uncertainty == 0, depth == 0)


def test_a_refused_frame_has_none(estimator):
    frame = estimator(np.zeros((64, 64, 3), np.uint8), FieldOfView(110))
    assert np.isnan(frame.uncertainty).all()


@pytest.mark.slow
def test_predict_writes_it_and_leaves_none_from_an_earlier_model(
    mde, sequence_folder, vit_file, tmp_path
):
    assert mde("predict", sequence_folder, "--out", tmp_path) is None
    depth, deviation = (np.load(tmp_path / n / "000000.npy") for n in ("depth", "uncertainty"))
    assert deviation.dtype == np.float32
    assert 0.05 < np.nanmedian(deviation / depth) < 0.5
    again = ("--model", vit_file(), "--overwrite")
    assert mde("predict", sequence_folder, "--out", tmp_path, *again) is None
    assert not list(tmp_path.glob("uncertainty/*"))


@pytest.mark.slow
def test_a_model_without_the_head_says_so(vit_file):
    estimator = DepthEstimator.load(vit_file())
    frame = estimator(bordered_frame("circle")[0])
    assert "no uncertainty" in estimator.describe()
    assert frame.uncertainty is None
    assert UNCERTAINTY not in FrameTopics()(frame, Style())


@pytest.mark.parametrize(("of_shape", "of_scale"), [(0.5, 1), (1, 0.5)])
def test_an_export_with_a_wrong_uncertainty_is_refused(estimator, of_shape, of_scale):
    def overconfident(image, rays):
        depth, shape, scale, *rest = estimator.backend(image, rays)
        return depth, shape * of_shape, scale * of_scale, *rest

    with pytest.raises(MdeError, match="off the fp32"):
        Reference.of(estimator.backend).compare(overconfident).require("fp16", "it", "")


@pytest.mark.parametrize(("claimed", "within"), [(1, 0.954), (0.5, 0.683)])
def test_scores_of_a_known_error(rng, claimed, within):
    truth = np.full((200, 200), 0.02)
    deviation = np.where(np.arange(200) < 40, 3e-3, 1e-3) * np.ones_like(truth)
    scores = score_uncertainty(rng.normal(truth, deviation), claimed * deviation, truth)
    assert scores == pytest.approx((within, (0.8 + 0.2 * 9) ** -0.5), abs=0.015)


@pytest.mark.slow
def test_the_bundled_models_holds_on_unseen_airways_and_scopes(mde, tmp_path):
    render_dataset(Simulation(4, 4, 6, size=128, seed=77, clutter=True), tmp_path / "views")
    assert mde("evaluate", tmp_path / "views", "--out", tmp_path) is None
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert 0.85 < metrics["within_two_deviations"] < 0.998
    assert metrics["surest_rmse_share"] < 0.7
    assert "Truth within two deviations" in (tmp_path / "report.html").read_text()


def test_a_guessed_field_of_view_widens_it(estimator, sequence_folder):
    rgb = read_rgb(sequence_folder / "images/000000.jpg")
    guessed = estimator(rgb, FieldOfView(110))
    measured = estimator(rgb, guessed.camera)
    np.testing.assert_allclose(measured.depth, guessed.depth, rtol=1e-3)
    assert np.nanmedian(guessed.uncertainty / measured.uncertainty) > 1.03


def test_a_honeycomb_is_unfamiliar_and_widens_it(estimator, sequence_folder):
    x, y = np.mgrid[:192, :192] * (2 * np.pi / 6)
    gain = 0.7 + 0.15 * sum(np.cos(x * np.cos(a) + y * np.sin(a)) for a in np.radians([0, 60, 120]))
    loose = DepthEstimator(estimator.backend, Framing(screening=False))
    for item in open_input(sequence_folder):
        fibres = (item.rgb * gain[..., None]).clip(0, 255).astype(np.uint8)
        plain, odd = (loose(rgb, item.calibration) for rgb in (item.rgb, fibres))
        assert plain.recognition.is_familiar
        assert not odd.recognition.is_familiar
        assert odd.scale.deviation > plain.scale.deviation


def test_a_far_wall_that_may_be_out_of_range_is_open_and_a_near_one_never(estimator, monkeypatch):
    run = type(estimator.backend).__call__

    def depth_given(metres, deviation):
        def answer(*inputs):
            depth, shape, scale, *rest = run(*inputs)
            return 0 * depth + metres, 0 * shape + deviation, 0 * scale, *rest

        monkeypatch.setattr(type(estimator.backend), "__call__", answer)
        return np.nanmedian(estimator(bordered_frame("circle")[0], FieldOfView(110)).depth)

    cases = (0.07, 0.3), (0.07, 0.1), (0.04, 2)
    assert [depth_given(*case) for case in cases] == pytest.approx([np.inf, 0.07, 0.04])
