import numpy as np
import pytest

from mde_core.geometry.clock import Clock, WildStampFilter, mark_stamps, wild_stamps


@pytest.mark.parametrize(
    ("stamps", "restarts"),
    [
        ([1, 1.1, 1.3, 1.2, 1.4], []),
        ([1, 2, 4, 3, 5], []),
        ([1, 1.1, 1e9, 1.2, 1.3], []),
        ([1, 1, 1], []),
        ([1, 1.1, 1.2, 1, 1.1, 1.2, 1], [3, 6]),
        ([1, 2, 2.9, 3, 2.5, 2.6], [4]),
        ([1, 2, 2.2, 2.01, 2.02, 2.03, 2.04, 2.05], [6]),
    ],
)
def test_only_a_loop_restarts_the_clock(stamps, restarts):
    clock = Clock()
    assert [index for index, stamp in enumerate(stamps) if clock.restarts(stamp)] == restarts


@pytest.mark.parametrize("wild", [[0], [7], [7, 8], [7, 8, 9], [3, 11]])
@pytest.mark.parametrize("error", [0.6, 1e6])
def test_the_same_stamps_are_wild_live_as_in_a_recording(wild, error):
    stamps = np.tile(5 + np.arange(20) / 30, 2)
    stamps[wild] += error + (wild == [0])
    assert np.flatnonzero(wild_stamps(stamps)).tolist() == wild
    marks = mark_stamps(range(40), stamps.__getitem__)
    assert [index for index, _, restarts in marks if restarts] == [20]
    live = WildStampFilter()
    passed = [each for index, stamp in enumerate(stamps) for each in live.push(stamp, index)]
    assert passed == np.delete(np.arange(40), wild).tolist()
