from dataclasses import replace

import cv2
import numpy as np
import pytest
from factories import frame_of, make_camera, tilted_plane

from mde_core.io.sources.factory import open_sequences
from mde_core.odometry.pyramid import PyramidBuilder
from mde_core.pipeline.outputs.cloud import point_cloud
from mde_core.pipeline.outputs.topics import FrameTopics, Style
from mde_core.sim.dataset import render_dataset
from mde_core.sim.simulation import Simulation
from mde_core.view.frame import Scale
from mde_core.view.grid import Grid
from mde_core.view.recognition import Recognition


@pytest.fixture
def frame():
    """A tool covers the right half of the view."""
    frame = frame_of(make_camera(), tilted_plane)
    return replace(
        frame,
        recognition=Recognition(np.float32(frame.view.rays[0] > 0), {}, 0.5),
        finds_instruments=True,
        shape_deviation=np.full_like(frame.view_depth, 0.03),
        scale=Scale(deviation=0.04),
    )


def test_a_tool_keeps_its_depth_and_its_points_which_are_labelled(frame):
    cloud = point_cloud(frame, Grid.reduced(frame.view))
    points = cloud[np.isfinite(cloud["z"])]
    assert len(points) > 0.9 * cloud.size
    assert np.mean(points["instrument"] == (points["x"] > 0)) > 0.99
    np.testing.assert_allclose(points["deviation"], 0.05 * points["z"], rtol=1e-4)
    image = FrameTopics()(frame, Style())["instrument_mask"]().values
    assert image["encoding"] == "mono8"
    levels = np.frombuffer(image["data"], np.uint8).reshape(cloud.shape)
    assert set(levels[5:-5, 170:-5].flat) == {255}
    assert not levels[:, :155].any()


def test_a_tool_stays_out_of_the_odometry(frame):
    level = PyramidBuilder(frame.view)(frame).levels[-1]
    assert level.template.points.size
    assert (level.template.points[0] < 0).all()


def test_a_refused_frame_shows_no_tool(frame):
    assert not frame.refused("it is frozen").instrument_mask.any()


def test_a_model_that_finds_none_publishes_no_mask_and_claims_no_deviation():
    frame = frame_of(make_camera(), tilted_plane)
    assert "instrument_mask" not in FrameTopics()(frame, Style())
    cloud = point_cloud(frame, Grid.reduced(frame.view))
    assert np.isnan(cloud["deviation"]).all()
    assert not cloud["instrument"].any()


@pytest.mark.slow
def test_predict_finds_the_tools_in_unseen_views(mde, tmp_path):
    render_dataset(Simulation(1, 1, 48, seed=78, clutter=True, fov_deg=110), tmp_path / "views")
    (source,) = open_sequences(tmp_path / "views", True)
    assert mde("predict", source.path, "--out", tmp_path / "out") is None
    labelled = [each for each in source if each.truth.instrument is not None]
    truth = np.array([each.truth.instrument for each in labelled])
    masks = (tmp_path / f"out/instrument_mask/{each.name}.png" for each in labelled)
    found = np.array([cv2.imread(str(path), cv2.IMREAD_UNCHANGED) == 255 for path in masks])
    assert (truth & found).sum() > 0.7 * (truth | found).sum() > 0
