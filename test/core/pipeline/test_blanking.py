import numpy as np
import pytest
from surrounds import laid_on, outline, tissue

from mde_core import FieldOfView
from mde_core.evaluation.gallery import Snapshot
from mde_core.pipeline.outputs.cloud import point_cloud
from mde_core.pipeline.outputs.preview import side_by_side
from mde_core.view.grid import Grid

RGB, INSIDE = laid_on("grey with text", tissue(270), outline("circle", 270))


@pytest.fixture
def frame(estimator):
    return estimator(RGB, FieldOfView(100))


def test_a_preview_shows_only_the_picture(frame):
    shown = side_by_side(frame, Grid.reduced(frame.view))[:, :480]
    assert not shown[~INSIDE].any()
    assert (shown == RGB)[INSIDE].mean() > 0.98


def test_nothing_shows_a_refused_frame(frame):
    refused, grid = frame.refused("outside the patient"), Grid.reduced(frame.view)
    assert not side_by_side(refused, grid)[:, :480].any()
    assert not Grid.rectified(frame.view).colour(refused).any()
    assert not np.any(point_cloud(refused, grid)["rgb"].view(np.uint32))


def test_the_report_blanks_a_frame_that_any_model_refused(frame):
    assert Snapshot.of(0, RGB, INSIDE, None, [frame.depth, None]).rgb.any()
    depths = [frame.depth, frame.refused("outside the patient").depth]
    assert not Snapshot.of(0, RGB, INSIDE, None, depths).rgb.any()
