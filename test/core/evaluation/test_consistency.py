from dataclasses import replace

import numpy as np
import pytest
from tubes import tube_frames, with_smooth_error

from mde_core.evaluation.consistency import meter as meter_module
from mde_core.evaluation.consistency.meter import Consistency, ConsistencyMeter


@pytest.fixture(scope="module")
def frames():
    return tube_frames(range(8))


def measured(frames):
    meter = ConsistencyMeter(len(frames))
    for number, frame in enumerate(frames):
        meter.add(frame, number / 30)
    return meter.residuals()


def scored(frames):
    return Consistency.of(measured(frames).values())


def test_inconsistency_grows_with_the_error_of_shape(frames, rng):
    sizes = 0, 0.05, 0.15
    scores = [scored([with_smooth_error(each, rng, size) for each in frames]) for size in sizes]
    for name in ("inconsistency", "shading_residual", "motion_residual"):
        assert (np.diff([getattr(each, name) for each in scores]) > 0).all(), name


def test_the_scale_does_not_count(frames):
    halved = [replace(each, view_depth=each.view_depth / 2) for each in frames]
    assert scored(halved).inconsistency == pytest.approx(scored(frames).inconsistency, rel=0.05)


@pytest.mark.parametrize("kind", ["flat", "sphere", "frozen"])
def test_a_depth_that_never_changes_loses_to_a_poor_model(frames, rng, kind):
    first = frames[0]
    depth = {
        "flat": np.full_like(first.view_depth, 0.012),
        "sphere": 0.012 / first.view.range_per_depth,
        "frozen": first.view_depth,
    }[kind]
    constant = scored([replace(each, view_depth=depth) for each in frames])
    poor = scored([with_smooth_error(each, rng, 0.05) for each in frames])
    assert constant.motion_residual == pytest.approx(1, abs=0.01)
    assert constant.inconsistency > poor.inconsistency


def test_brightness_itself_does_not_pass_for_depth(frames):
    def from_brightness(frame):
        grey = frame.view.from_frame(frame.rgb).mean(axis=-1, dtype=np.float32) + 4
        return replace(frame, view_depth=grey**-1.1 / frame.view.range_per_depth)

    copied = scored([from_brightness(each) for each in frames])
    assert copied.shading_residual > 1.3 * scored(frames).shading_residual


def test_refused_frames_are_left_out_and_too_few_give_no_score(frames):
    some = [each.refused("smeared") if n % 2 else each for n, each in enumerate(frames)]
    assert list(measured([*some, None])) == [0, 2, 4, 6]
    assert np.isnan(scored(some).inconsistency)


def test_a_long_recording_is_measured_in_runs(frames, monkeypatch):
    monkeypatch.setattr(meter_module, "RUN", 2)
    monkeypatch.setattr(meter_module, "MOST_FRAMES", 4)
    assert list(measured(frames)) == [0, 1, 4, 5]
