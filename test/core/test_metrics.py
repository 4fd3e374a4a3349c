import shutil

import numpy as np
import pytest

from mde_core.evaluation.metrics import mean_scores, score_frame
from mde_core.evaluation.sequences import score_clips
from mde_core.io.clip import find_clips
from mde_core.io.images import write_image
from mde_core.io.sequence import label_path, write_depth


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


def test_a_clips_mask_and_boundary_choose_the_scored_pixels(estimator, sequence_folder, tmp_path):
    shutil.copytree(sequence_folder, tmp_path / "clip")
    (clip,) = find_clips(tmp_path / "clip", labelled=True)
    (clip.folder / "mask").mkdir()
    left = np.repeat([[255, 0]], 96, axis=1).repeat(192, axis=0).astype(np.uint8)
    for index, image in enumerate(clip.images):
        depth = estimator(clip.read(index)[0], clip.camera()).depth
        write_depth(label_path(image), depth / np.where(left, 1.1, 1.5))
        write_image(label_path(image, "mask"), left)
        write_image(label_path(image, "boundary"), ~left)
    overall, boundary = score_clips(estimator, [clip])
    assert (overall.absrel, boundary.absrel) == pytest.approx((0.1, 0.5), abs=2e-3)
