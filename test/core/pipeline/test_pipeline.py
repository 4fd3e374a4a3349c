import json

import numpy as np
import pytest
from factories import bordered_frame, make_camera, save_video

from mde_core import DepthEstimator, MdeError
from mde_core.io.sources.discovery import RECORD
from mde_core.pipeline.pipeline import FrameInput, Pipeline
from mde_core.runtime.openvino_backend import OpenVinoBackend

CAMERA, RGB = make_camera(), bordered_frame("circle", 320, 240)[0]


def process(pipeline, rgb=RGB, stamp=None):
    return pipeline.process(stamp, lambda: FrameInput(rgb, CAMERA), lambda frame: None)


@pytest.fixture
def fail_next(monkeypatch):
    """Call it with the number of frames for which the network is to give NaN."""
    run, factors = OpenVinoBackend.__call__, []

    def spoilt(*given):
        depth, *rest = run(*given)
        return depth * (factors.pop() if factors else 1), *rest

    monkeypatch.setattr(OpenVinoBackend, "__call__", spoilt)
    return lambda count: factors.extend([np.nan] * count)


def test_every_fault_is_an_outcome_and_the_next_frame_is_answered(estimator, fail_next):
    pipeline = Pipeline(estimator)
    fail_next(1)
    results = [process(pipeline, rgb) for rgb in (RGB, 0 * RGB, RGB[:100], RGB)]
    assert [each.outcome for each in results] == ["failed", "refused", "dropped", "answered"]
    assert [each.frame is None for each in results] == [True, False, True, False]
    assert [each.latency_ms > 0 for each in results] == [False, False, False, True]


def test_a_loop_restarts_the_estimator_and_a_late_frame_does_not(estimator, monkeypatch):
    pipeline, restarts = Pipeline(estimator), []
    monkeypatch.setattr(estimator, "restart", lambda: restarts.append(stamp))
    for stamp in (9.0, 9.08, 9.04, 9.12, 2.0, 2.04):
        process(pipeline, stamp=stamp)
    assert restarts == [2.0]


@pytest.mark.slow
def test_a_room_scale_model_runs_only_to_be_scored(vit_file, mde, tmp_path):
    room = vit_file(max_depth=20.0)
    estimator = DepthEstimator.load(room)
    with pytest.raises(MdeError, match="room-scale"):
        Pipeline(estimator)
    assert process(Pipeline(estimator, zero_shot=True)).outcome == "answered"
    video = save_video(tmp_path / "in.mp4", [RGB])
    assert "room-scale" in mde("predict", video, "--model", room, "--out", tmp_path / "out")


@pytest.mark.slow
def test_predict_goes_past_a_failure_but_a_broken_model_replaces_nothing(mde, tmp_path, fail_next):
    video, out = save_video(tmp_path / "in.mp4", [RGB] * 3), tmp_path / "out"
    words = "predict", video, "--fov", 100, "--out", out, "--overwrite"
    for failures, message in ((1, "1 frames have no depth"), (3, "output is not finite")):
        fail_next(failures)
        assert message in mde(*words)
        assert sorted(path.stem for path in out.glob("depth/*")) == ["000001", "000002"]
        assert json.loads((out / RECORD).read_text())["camera"]
