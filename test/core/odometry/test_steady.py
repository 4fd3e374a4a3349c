from dataclasses import replace

import numpy as np
import pytest

from mde_core import DepthEstimator, MdeError, Tracking
from mde_core.odometry.odometry import Odometry
from mde_core.odometry.pyramid import PyramidBuilder
from mde_core.odometry.scaler import MotionScaler


def steadied(frames, times=None):
    scaler, times = MotionScaler(), np.arange(len(frames)) / 30 if times is None else times
    return [scaler(frame, seconds=at) for frame, at in zip(frames, times, strict=True)]


def log_errors(frames, truths):
    return np.log([np.nanmedian(f.depth / t) for f, t in zip(frames, truths, strict=True)])


def flickering(frames, rng):
    factors = np.exp(rng.normal(0, 0.08, len(frames))).astype(np.float32)
    return [replace(f, view_depth=f.view_depth * k) for f, k in zip(frames, factors, strict=True)]


def test_the_scale_stops_flickering_and_stays_within_its_deviation(flight, rng):
    frames, truths = flickering(flight[0], rng), flight[1]
    found = steadied(frames)
    own, steady = log_errors(frames, truths), log_errors(found, truths)
    assert np.diff(steady).std() < 0.02 < 0.08 < np.diff(own).std()
    assert np.abs(steady).mean() < np.abs(own).mean()
    assert {(frame.scale.source, frame.scale.note) for frame in found[1:]} == {("model", "steady")}
    assert found[-1].scale.deviation > 0.8 * np.mean([frame.scale.deviation for frame in frames])
    applied = frames[-1].view_depth * found[-1].scale.factor
    np.testing.assert_allclose(found[-1].view_depth, applied, 1e-6)


def test_at_rest_the_scale_settles_on_the_models_mean(flight, rng):
    still = flight[0][10]
    frames = flickering([still] * 100, rng)
    frames[0] = replace(still, view_depth=still.view_depth * np.float32(1.4))
    found = steadied(frames, np.arange(100) / 5)
    assert np.nanmedian(found[-1].view_depth / still.view_depth) == pytest.approx(1, abs=0.04)


def test_unrelated_pictures_keep_their_own_scale_even_if_two_overlap(flight):
    frames = [flight[0][index] for index in (0, 22, 44, 11, 12, 33, 1, 40)]
    for found, frame in zip(steadied(frames), frames, strict=True):
        assert found.scale == frame.scale
        np.testing.assert_array_equal(found.view_depth, frame.view_depth)


@pytest.mark.parametrize("event", ["cut", "refusal", "leap", "loop"])
def test_the_scale_starts_afresh(flight, event):
    before, after = list(flight[0][:10]), flight[0][35:] if event == "cut" else flight[0][10:20]
    if event == "refusal":
        before[-1] = before[-1].refused("smeared")
    times = np.arange(20) / 30 + (np.arange(20) >= 10) * {"leap": 5, "loop": -5}.get(event, 0)
    found = steadied([*before, *after], times)
    assert found[8].scale.factor != 1
    assert found[10].scale == after[0].scale
    assert found[-1].scale.factor == pytest.approx(steadied(after)[-1].scale.factor, rel=0.01)


@pytest.mark.slow
def test_the_estimator_steadies_only_frames_with_times(flight, estimator):
    frames = flight[0][:4]
    single = DepthEstimator(estimator.backend, steady=False)
    for number, frame in enumerate(frames):
        assert single(frame.rgb, frame.camera, seconds=number / 30).scale == frame.scale
        assert estimator(frame.rgb, frame.camera).scale == frame.scale
    found = [estimator(f.rgb, f.camera, seconds=1.7e9 + n / 30) for n, f in enumerate(frames)]
    assert found[-1].scale.factor == pytest.approx(steadied(frames)[-1].scale.factor, rel=1e-4)
    odometry, build = Odometry(), PyramidBuilder(frames[0].view)
    alone = [odometry.register(build(frame), n / 30) for n, frame in enumerate(frames)]
    np.testing.assert_allclose(found[-1].odometry.pose, alone[-1].pose, atol=1e-5)


@pytest.mark.slow
def test_a_scale_factor_multiplies_the_model_and_is_only_the_prior_of_poses(flight, estimator):
    frames, truths, poses = (each[:16] for each in flight)
    child = DepthEstimator(estimator.backend, scale_factor=0.6)
    first = child(frames[0].rgb, frames[0].camera)
    np.testing.assert_allclose(first.depth, 0.6 * frames[0].depth, 1e-5)
    assert (first.scale.factor, first.scale.note) == (0.6, "scale factor 0.6")
    for number, frame in enumerate(frames):
        last = child(frame.rgb, frame.camera, Tracking(number / 30, poses[number]))
    assert abs(log_errors([last], truths[-1:])[0]) < 0.1
    np.testing.assert_allclose(last.view_depth, last.scale.factor * frames[-1].view_depth, 1e-5)


@pytest.mark.parametrize("factor", [0, -1, 60, np.nan, "2", True, None])
def test_an_impossible_scale_factor_is_refused(factor):
    with pytest.raises(MdeError, match="scale factor"):
        DepthEstimator.load(scale_factor=factor)
