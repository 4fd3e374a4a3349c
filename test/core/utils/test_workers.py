import multiprocessing
import os
import time

import pytest

from mde_core import MdeError
from mde_core.utils.workers import in_processes


def test_an_error_ends_the_jobs_under_way():
    with pytest.raises(ValueError, match="non-negative"):
        list(in_processes(time.sleep, [-1, 3600, 3600, 3600]))
    assert multiprocessing.active_children() == []


def test_a_worker_that_dies_is_an_error():
    with pytest.raises(MdeError, match="worker died"):
        list(in_processes(os._exit, [1]))
