"""Buffers, stream and graph. These need no TensorRT, and run on the fake GPU and on a real one."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from cuda.bindings import driver

from mde_core import MdeError
from mde_core.runtime.gpu import cuda
from mde_core.runtime.gpu.replay import Replay

BYTES, FLOATS = np.zeros((1, 64, 64), np.uint8), np.zeros((1, 32, 32), np.float32)


def join(addresses, stream):
    first, second, output = addresses
    cuda.call(driver.cuMemcpyDtoDAsync, output, first, BYTES.nbytes, stream)
    cuda.call(driver.cuMemcpyDtoDAsync, output + BYTES.nbytes, second, FLOATS.nbytes, stream)


def joiner(compute=join):
    return Replay([BYTES, FLOATS], [np.zeros(BYTES.nbytes + FLOATS.nbytes, np.uint8)], compute)


@pytest.mark.parametrize("gpu", ["fake_gpu", "real_gpu"])
def test_each_frame_gets_its_own_answer_from_any_thread(request, gpu, rng):
    request.getfixturevalue(gpu)
    frames = [
        (rng.integers(0, 256, (64, 64), np.uint8), rng.random((32, 32), np.float32).T)
        for _ in range(200)
    ]
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(joiner(), frames))
    assert [each.tobytes() for (each,) in answers] == [a.tobytes() + b.tobytes() for a, b in frames]


def test_a_frame_is_one_launch_and_everything_is_freed(fake_gpu):
    replay = joiner()
    fake_gpu.calls.clear()
    replay([BYTES, FLOATS])
    assert {name: n for name, n in fake_gpu.calls.items() if "Ctx" not in name} == {
        "cuGraphLaunch": 1,
        "cuStreamSynchronize": 1,
    }
    assert fake_gpu.held
    del replay
    gc.collect()
    assert not fake_gpu.held


def test_a_failed_launch_is_an_error_and_not_the_last_answer(fake_gpu):
    replay = joiner()
    fake_gpu.status = driver.CUresult.CUDA_ERROR_LAUNCH_FAILED
    with pytest.raises(MdeError, match="cuGraphLaunch: CUDA_ERROR_LAUNCH_FAILED"):
        replay([BYTES, FLOATS])


def test_work_that_cannot_be_captured_is_an_error(fake_gpu):
    with pytest.raises(MdeError, match="CAPTURE_UNSUPPORTED"):
        joiner(lambda addresses, stream: cuda.call(driver.cuStreamSynchronize, stream))
