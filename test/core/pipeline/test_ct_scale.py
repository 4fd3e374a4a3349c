import sys
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
import trimesh
from examinations import CT

from mde_core import DepthEstimator, FieldOfView, Localization, MdeError, Tracking
from mde_core.io.sources.factory import open_input
from mde_core.io.sources.source import ReaderOptions
from mde_core.localization import localizer
from mde_core.pipeline.ct_scaler import CtScaler
from mde_core.view.frame import Scale


class Scripted:
    """A localizer that tracks, at twice the model's scale, from `start` seconds on."""

    start = 0.05

    def __init__(self, ct):
        self.times = []

    def reset(self):
        self.times.append("reset")

    def __call__(self, frame, seconds, tracking):
        assert frame.scale.factor == 1
        self.tracking = tracking
        self.times.append(round(seconds, 3))
        if frame.refusal or seconds < self.start:
            return Localization("searching", note="not yet", seconds=seconds)
        return Localization("tracking", np.eye(4), np.eye(6), "", 2.0, 0.05, seconds=seconds)

    def scale_of(self, frame, seconds, recent):
        return None if recent.pose is None else (3.0, 0.05)


@pytest.fixture
def scripted(estimator, monkeypatch):
    made = Scripted(None)
    monkeypatch.setattr(localizer, "Localizer", lambda ct: made)
    monkeypatch.setattr(estimator, "ct_scaler", CtScaler(None))
    return made


@pytest.fixture
def item(sequence_folder):
    return open_input(sequence_folder).read(0)


def test_the_ct_gives_a_scale_while_tracking_and_never_a_shape(
    estimator, scripted, item, monkeypatch
):
    monkeypatch.setattr(estimator, "steady", False)
    estimator.restart()
    own, tracked = (estimator(item.rgb, item.calibration, seconds=at) for at in (7.0, 7.1))
    assert (own.scale.source, own.scale.factor, own.localization.state) == ("model", 1, "searching")
    assert own.scale.note == "the CT gives no scale: not yet"
    assert (tracked.scale.source, tracked.scale.note, tracked.localization.seconds) == (
        "ct",
        "",
        7.1,
    )
    np.testing.assert_allclose(tracked.depth, 2 * own.depth, rtol=1e-5)
    share = np.hypot(own.shape_deviation, 0.05)
    np.testing.assert_allclose(tracked.view_uncertainty, tracked.view_depth * share, rtol=1e-5)

    scripted.start = 9
    lost = estimator(item.rgb, item.calibration, seconds=7.2)
    np.testing.assert_array_equal(lost.depth, own.depth)
    np.testing.assert_array_equal(lost.uncertainty, own.uncertainty)


def test_a_guessed_lens_keeps_the_scale_uncertain(estimator, scripted, item):
    scripted.start = 0
    assert estimator(item.rgb, FieldOfView(110)).scale.deviation == pytest.approx(0.13)


@pytest.mark.parametrize(
    ("stamps", "times"),
    [
        ([None] * 3, ["reset", 0, 0.033, 0.067]),
        ([50, 50.1, 3, 3.1], ["reset", 0, 0.1, "reset", 0, 0.1]),
        ([50, 50.2, 50.1, 50.3], ["reset", 0, 0.2, 0.2, 0.3]),
        ([50, 50.1, 1e9, 50.2, 50.3], ["reset", 0, 0.1, 5.1, 5.1, 5.2]),
    ],
    ids=["no times", "a loop", "swapped", "a wild stamp"],
)
def test_the_localizer_restarts_with_the_clock(estimator, scripted, item, stamps, times):
    for stamp in stamps:
        estimator(item.rgb, item.calibration, seconds=stamp)
    assert scripted.times == times
    with pytest.raises(MdeError, match="number of seconds"):
        estimator(item.rgb, item.calibration, seconds=np.nan)


def test_deferred_depth_uses_the_last_pose_but_none_from_before_a_restart(
    estimator, scripted, item
):
    scripted.start, estimator.ct_scaler.is_deferred = 0, True
    assert estimator(item.rgb, item.calibration, seconds=5.0).scale.source == "model"
    assert scripted.times == []
    assert estimator.ct_scaler.deferred().state == "tracking"
    assert estimator(item.rgb, item.calibration, seconds=5.1).scale.factor == 3
    late = estimator.ct_scaler.deferred
    estimator.restart()
    late()
    assert estimator(item.rgb, item.calibration, seconds=5.2).scale.source == "model"


def test_deferred_work_keeps_its_own_frames_pose(estimator, scripted, item):
    estimator.ct_scaler.is_deferred, first = True, Tracking(5.0, np.eye(4))
    estimator(item.rgb, item.calibration, first)
    late = estimator.ct_scaler.deferred
    estimator(item.rgb, item.calibration, Tracking(5.1, None))
    late()
    assert scripted.tracking is first


@pytest.mark.slow
def test_poses_give_the_scale_until_the_ct_does(estimator, scripted, flight_folder):
    scripted.start = 0.8
    items = islice(open_input(flight_folder, ReaderOptions(poses="poses.txt")), 26)
    scales = [estimator(item.rgb, item.calibration, item.tracking).scale for item in items]
    assert (scales[22].source, scales[22].note[:21]) == ("pose", "the CT gives no scale")
    assert scales[25].source == "ct"
    assert scales[22].factor < scales[25].factor <= 2


@pytest.mark.parametrize(
    ("poses", "tracker", "error", "share"),
    [
        (1.8, "registered", 0.0, 0.52),
        (1.8, "registered", 0.15, 0.09),
        (1.8, "disagrees", 0.0, 0),
        (1.2, "registered", 0.0, 0),
    ],
    ids=["sound", "unproven lengths", "a faulty tracker", "far apart"],
)
def test_two_scales_are_weighed_by_their_errors(
    estimator, item, monkeypatch, poses, tracker, error, share
):
    own = estimator(item.rgb, item.calibration)
    found = Localization("tracking", np.eye(4), np.eye(6), "", 2.0, 0.05)
    found = replace(found, tracker=tracker, tracker_scale_error=error)
    monkeypatch.setattr(localizer, "Localizer", lambda ct: Scripted(ct))
    monkeypatch.setattr(Scripted, "__call__", lambda *_: found)
    scaler, by_poses = CtScaler(None), own.rescaled(Scale(poses, "pose", deviation=0.05))
    first, *_, last = (scaler(own, by_poses, step / 5).scale for step in range(80))
    assert (first.factor, first.deviation) == (2, 0.05)
    assert np.log(last.factor / 2) / np.log(poses / 2) == pytest.approx(share, abs=0.01)
    assert last.deviation == pytest.approx(0.05 * (1 - share) ** 0.5, rel=0.02)
    found = Localization("lost", note="smeared", tracker=tracker, tracker_note="it is stuck")
    scale = scaler(own, by_poses, 16.0).scale
    expected = ("model", 1, True) if tracker == "disagrees" else ("pose", poses, False)
    assert (scale.source, scale.factor, "it is stuck" in scale.note) == expected


def test_a_ct_that_cannot_be_used_is_refused_with_the_reason(tmp_path, monkeypatch):
    with pytest.raises(MdeError, match=f"{CT}: no such file"):
        DepthEstimator.load(ct=tmp_path / CT)
    trimesh.creation.cylinder(0.008, 0.1).export(tmp_path / "metres.stl")
    with pytest.raises(MdeError, match="millimetres"):
        DepthEstimator.load(ct=tmp_path / "metres.stl")
    monkeypatch.delitem(sys.modules, "mde_core.anatomy.ct")
    monkeypatch.setitem(sys.modules, "trimesh", None)
    with pytest.raises(MdeError, match=r"trimesh is not installed.*\[localization\]"):
        DepthEstimator.load(ct=tmp_path / "metres.stl")
