import json
import shutil
from itertools import pairwise

import cv2
import numpy as np
import pytest

from mde_core import DepthEstimator
from mde_core.evaluation.metrics import (
    BAND_EDGES_MM,
    Scores,
    mean_scores,
    score_frame,
    score_in_detail,
)
from mde_core.evaluation.run import score_sources
from mde_core.io.sources.factory import open_sequences
from mde_core.io.sources.sequence import label_path, write_depth
from mde_core.utils.files.images import write_image


def test_worked_example():
    truth = np.array([10, 20, 10, 10, 0.5, 150, np.nan]) / 1000
    scores = score_frame(np.array([11, 30, np.nan, np.inf, 5, 5, 5]) / 1000, truth)
    assert (scores.d1, scores.answered) == (0.25, 0.5)
    assert scores.absrel == pytest.approx(0.3)
    assert scores.mae_mm == pytest.approx(5.5)
    assert scores.rmse_mm == pytest.approx(np.sqrt(101 / 2))


def test_only_the_shape_score_forgives_scale(rng):
    truth = rng.uniform(0.005, 0.04, 100)
    scores = score_frame(2 * truth, truth)
    assert (scores.absrel, scores.d1, scores.shape_absrel) == pytest.approx((1, 0, 0))


def test_an_unanswered_frame_is_a_miss_and_an_unlabelled_one_is_left_out():
    truth, unknown = np.full(4, 0.01), np.full(4, np.nan)
    pairs = [(truth * 1.1, truth), (unknown, truth), (truth, unknown)]
    scores = mean_scores(score_frame(*pair) for pair in pairs)
    assert (scores.d1, scores.absrel) == pytest.approx((0.5, 0.1))


def test_validation_scores_the_masks_as_evaluate_does(estimator, sequence_folder, mde, tmp_path):
    folder = shutil.copytree(sequence_folder, tmp_path / "flight")
    (source,) = open_sequences(folder, truth=False)
    left = np.repeat([[255, 0]], 96, axis=1).repeat(192, axis=0).astype(np.uint8)
    for image, frame in zip(source.frame_files(), source, strict=True):
        depth = estimator(frame.rgb, frame.calibration).depth
        write_depth(label_path(image), depth / np.where(left, 1.1, 1.5))
        write_image(label_path(image, "mask"), left)
        write_image(label_path(image, "boundary"), ~left)
    single_frames = DepthEstimator(estimator.backend, steady=False)
    scores = score_sources(single_frames, open_sequences(folder, truth=True))
    assert (scores.mask.absrel, scores.boundary.absrel) == pytest.approx((0.1, 0.5), abs=2e-3)
    assert scores.overall.absrel == pytest.approx(0.3, abs=0.02)
    assert mde("evaluate", folder, "--no-steady", "--out", tmp_path / "out") is None
    metrics = json.loads((tmp_path / "out/metrics.json").read_text())
    reported = [each["absrel"] for each in (metrics, metrics["mask"], metrics["boundary"])]
    assert reported == pytest.approx([each.absrel for each in scores], rel=1e-5)


def by_the_formulas(depth, truth, where, scale):
    known = where & (truth > np.float32(0.001)) & (truth <= np.float32(0.1))
    d, t = (1000 * each[known & np.isfinite(depth)].astype(float) for each in (depth, truth))
    g = np.log(d / t)
    return (
        *((np.maximum(d / t, t / d) < 1.25**n).sum() / known.sum() for n in (1, 2, 3)),
        np.mean(abs(d - t) / t),
        np.mean((d - t) ** 2 / t),
        np.sqrt(np.mean((d - t) ** 2)),
        np.mean(abs(d - t)),
        np.sqrt(np.mean(g**2) - 0.5 * np.mean(g) ** 2),
        np.mean(d - t),
        np.mean(abs(d / scale - t) / t),
        len(d) / known.sum(),
    )


@pytest.mark.parametrize("shape", [(90, 70), (400, 500), (720, 1280)])
def test_every_score_follows_its_formula_on_every_region(rng, shape):
    truth = cv2.resize(np.exp(rng.uniform(-8, -1, (9, 9))).astype(np.float32), shape[::-1])
    truth[:3] = np.geomspace(0.0005, 0.2, shape[1])
    depth = truth * np.exp(rng.normal(0.1, 0.4, shape)).astype(np.float32)
    for values in (depth, truth):
        values[rng.random(shape) < 0.05] = np.nan
        values[rng.random(shape) < 0.05] = np.inf
    regions = {name: rng.random(shape) < 0.5 for name in "abc"}
    scores = score_in_detail(depth, truth, regions)
    both = np.isfinite(depth) & (truth > 0.001) & (truth <= 0.1)
    scale = np.median(depth[both]) / np.median(truth[both])
    bands = [(truth > a / 1000) & (truth <= b / 1000) for a, b in pairwise(BAND_EDGES_MM)]
    found = [scores.overall, *scores.regions.values(), *scores.bands]
    for each, where in zip(found, [True, *regions.values(), *bands], strict=True):
        expected = Scores(*by_the_formulas(depth, truth, where, scale))
        assert each.shape_absrel == pytest.approx(expected.shape_absrel, rel=5e-3)
        assert each._replace(shape_absrel=0) == pytest.approx(
            expected._replace(shape_absrel=0), rel=1e-4
        )
    assert scores.beyond_range == (truth > 0.1).sum()
    assert scores.false_surfaces == ((truth > 0.1) & (depth <= 0.1)).sum() > 0
