import signal
import time

import pytest

from mde_core.utils.program import stop_if_asked, stopping_cleanly


def stopped_job(steps, then):
    with stopping_cleanly():
        signal.raise_signal(signal.SIGTERM)
        steps.append("finished its frame")
        then()
        steps.append("went on")


@pytest.mark.parametrize("then", [stop_if_asked, lambda: time.sleep(30)], ids=["asks", "is busy"])
def test_a_signal_stops_a_command_at_a_safe_place_or_soon_after(then):
    steps = []
    with pytest.raises(KeyboardInterrupt):
        stopped_job(steps, then)
    assert steps == ["finished its frame"]
    assert signal.getitimer(signal.ITIMER_REAL)[0] == 0
    stop_if_asked()  # The request is spent.
