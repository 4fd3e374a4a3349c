import numpy as np
import pytest
from scipy import signal, stats

from mde_core.evaluation.gallery import KEPT, Gallery
from mde_core.evaluation.metrics import FlickerMeter
from mde_core.evaluation.statistics import interval


def share_that_holds_zero(draw, sequences):
    return np.mean(
        [low < 0 < high for low, high in (interval(draw(), sequences) for _ in range(600))]
    )


@pytest.mark.parametrize("lengths", [[50, 50], [30] * 6, [400, 20, 20, 20, 20]])
def test_intervals_hold_when_each_sequence_has_its_own_error(rng, lengths):
    sequences = np.repeat(np.arange(len(lengths)), lengths)

    def draw():
        return rng.normal(size=len(lengths))[sequences] + 0.2 * rng.normal(size=len(sequences))

    assert 0.92 < share_that_holds_zero(draw, sequences) < 1


def test_intervals_hold_within_one_drifting_sequence(rng):
    def draw():
        return signal.lfilter([1], [1, -0.95], rng.normal(size=900))

    assert 0.92 < share_that_holds_zero(draw, np.zeros(900)) < 0.99


@pytest.mark.parametrize("count", [2, 5, 10, 11, 40])
def test_equal_sequences_give_students_interval(rng, count):
    means = rng.normal(size=count)
    expected = stats.t.interval(0.95, count - 1, means.mean(), stats.sem(means))
    assert interval(means.repeat(7), np.arange(count).repeat(7)) == pytest.approx(
        expected, abs=1e-3
    )


def test_too_few_frames_give_no_interval():
    assert interval(np.array([1, 2, np.nan]), np.array([0, 0, 1])) is None


def test_steady_motion_is_no_flicker():
    steady, jumpy = FlickerMeter(), FlickerMeter()
    assert [steady(np.full((4, 4), 0.01 * 1.1**n)) for n in range(3)][-1] == pytest.approx(0)
    assert [jumpy(np.full((4, 4), mm)) for mm in (10, 11, 10)][-1] == pytest.approx(np.log(1.1))


def test_the_gallery_keeps_the_extremes_and_a_frame_near_the_median(rng):
    scores, gallery = np.exp(rng.normal(-2, 0.5, 3000) + np.linspace(0, 1, 3000)), Gallery()
    for score in scores:
        gallery.offer(score, lambda score=score: score)
    assert len({gallery.nearest(score) for score in scores}) == KEPT
    assert (gallery.nearest(0), gallery.nearest(99)) == (scores.min(), scores.max())
    assert gallery.nearest(np.median(scores)) == pytest.approx(np.median(scores), rel=0.08)
