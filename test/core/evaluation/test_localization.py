import numpy as np

from mde_core.evaluation.localization import cloud_of
from mde_core.evaluation.methods import Model, Prediction
from mde_core.io.sources.factory import open_input
from mde_core.pipeline.outputs.cloud import point_cloud
from mde_core.view.grid import Grid


def test_the_cloud_that_is_scored_is_the_one_that_is_published(estimator, sequence_folder):
    source, model = open_input(sequence_folder), Model("model", estimator)
    model.start(source)
    prediction = model.predict(source.read(0))
    published = point_cloud(prediction.frame, Grid.reduced(prediction.frame.view))
    published = published[np.isfinite(published["z"])]
    scored = cloud_of(prediction, source.calibration)
    assert len(scored) > 1000
    np.testing.assert_array_equal(scored.T, [published[axis] for axis in "xyz"])


def test_a_dropped_frame_has_an_empty_cloud_and_a_skipped_one_none(sequence_folder):
    camera = open_input(sequence_folder).calibration
    dropped = Prediction("dropped", np.full((20, 90), np.nan, np.float32))
    assert cloud_of(dropped, camera).shape == (0, 3)
    assert cloud_of(Prediction("skipped"), camera) is None
