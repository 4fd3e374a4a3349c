import numpy as np
import pytest

from mde_core.evaluation.metrics import mean_scores, score_frame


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
