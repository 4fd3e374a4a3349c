import numpy as np
import pytest

from mde_core.io.bag.pairing import EpochLookahead, StampMatcher, steps
from mde_core.io.bag.reader import Message


def stream(stamps, logged=None):
    logged = stamps if logged is None else logged
    return [
        Message("", int(at) * 10**6, int(stamp) * 10**6, n)
        for n, (stamp, at) in enumerate(zip(stamps, logged, strict=True))
    ]


def pairs(frames, others, tolerance=10):
    """For each frame, the position of its match."""
    matcher = StampMatcher(iter(others), EpochLookahead(iter(frames)), tolerance * 10**6)
    found = (matcher.take(step) for step in steps(iter(frames)))
    return [each and each.data for each in found]


@pytest.mark.parametrize("seed", range(20))
def test_jitter_loss_and_any_lag_pair_just_the_right_messages(seed):
    rng = np.random.default_rng(seed)
    times = 1000 + 33 * np.arange(80)
    frames, others = (times[rng.random(80) < 0.7] for _ in range(2))
    stamps = others + rng.integers(-10, 11, len(others))
    found = pairs(stream(frames), stream(stamps, others + rng.integers(-900, 9000)))
    assert found == [others.tolist().index(time) if time in others else None for time in frames]


def test_of_a_faster_topic_the_nearest_is_taken():
    assert pairs(stream([100, 133]), stream(range(0, 200, 2))) == [50, 66]


def test_of_faster_frames_only_the_nearest_gets_the_truth():
    assert pairs(stream([0, 8, 16, 24]), stream([9, 23])) == [None, 0, None, 1]


def test_messages_that_swapped_places_still_pair():
    others = stream([0, 66, 33, 99, 132], [5, 70, 71, 105, 140])
    assert pairs(stream([0, 33, 66, 99, 132]), others) == [0, 2, 1, 3, 4]


def test_one_wild_stamp_blocks_nothing():
    times = list(range(0, 330, 33))
    others = stream([*times[:2], 10**9, *times[3:]], times)
    assert pairs(stream(times), others) == [0, 1, None, *range(3, 10)]


@pytest.mark.parametrize("seed", range(20))
def test_a_bag_that_loops_pairs_within_each_epoch(seed):
    rng = np.random.default_rng(seed)
    logged = 33 * np.arange(90)
    frames, others = (logged[rng.random(90) < 0.8] for _ in range(2))
    found = pairs(stream(frames % 990, frames), stream(others % 990, others + 200))
    assert found == [others.tolist().index(time) if time in others else None for time in frames]


@pytest.mark.parametrize("lag", [-10, 0, 100])
@pytest.mark.parametrize("in_first_epoch", [0, 2, 9])
def test_a_lap_with_no_truth_does_not_take_the_next_ones(in_first_epoch, lag):
    logged = 33 * np.arange(20)
    others = np.r_[logged[:in_first_epoch], logged[10:]]
    found = pairs(stream(logged % 330, logged), stream(others % 330, others + lag))
    assert found == [others.tolist().index(time) if time in others else None for time in logged]


@pytest.mark.parametrize(("place", "stamp"), [(0, 10**9), (5, 10**9), (5, 0)])
def test_one_wild_frame_costs_only_itself(place, stamp):
    times = list(range(1000, 1660, 33))
    frames = stream([stamp if n == place else time for n, time in enumerate(times)], times)
    assert pairs(frames, stream(times)) == [None if n == place else n for n in range(20)]


def test_frames_with_one_stamp_get_no_truth():
    assert pairs(stream([0, 0, 0], [1, 2, 3]), stream([0, 0], [2, 3])) == [None] * 3
