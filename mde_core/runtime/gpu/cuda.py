"""CUDA's driver API, with exceptions, and with resources that free themselves."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import numpy as np
from cuda.bindings import driver

from mde_core.utils.arrays import Array
from mde_core.utils.errors import ModelError


def call(function: Callable[..., tuple[Any, ...]], *arguments: object) -> Any:
    status, *results = function(*arguments)
    if status != driver.CUresult.CUDA_SUCCESS:
        raise ModelError(f"the GPU failed in {function.__name__}: {status.name}")
    return results[0] if results else None


@contextmanager
def on_gpu() -> Iterator[None]:
    """A context belongs to a thread, and the node loads in one thread and runs in another."""
    call(driver.cuCtxPushCurrent, _context())
    try:
        yield
    finally:
        driver.cuCtxPopCurrent()


@cache
def _context() -> Any:
    """The first GPU's primary context, which TensorRT and torch use too."""
    call(driver.cuInit, 0)
    return call(driver.cuDevicePrimaryCtxRetain, call(driver.cuDeviceGet, 0))


def new_stream(owner: ExitStack) -> Any:
    stream = call(driver.cuStreamCreate, int(driver.CUstream_flags.CU_STREAM_NON_BLOCKING))
    owner.callback(driver.cuStreamDestroy, stream)
    return stream


def device_memory(owner: ExitStack, size: int) -> int:
    address = call(driver.cuMemAlloc, size)
    owner.callback(driver.cuMemFree, address)
    return int(address)


def pinned_copy(owner: ExitStack, array: Array) -> Array:
    address = call(driver.cuMemHostAlloc, array.nbytes, 0)
    owner.callback(driver.cuMemFreeHost, address)
    memory = (ctypes.c_byte * array.nbytes).from_address(int(address))
    pinned = np.ctypeslib.as_array(memory).view(array.dtype).reshape(array.shape)
    pinned[...] = array
    return pinned


def captured(owner: ExitStack, stream: Any, enqueue: Callable[[], None]) -> Any:
    """An executable graph of the work that `enqueue` puts on the stream."""
    # In this mode, other threads of the process may go on using the GPU.
    mode = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
    call(driver.cuStreamBeginCapture, stream, mode)
    try:
        enqueue()
    finally:
        graph = call(driver.cuStreamEndCapture, stream)
        owner.callback(driver.cuGraphDestroy, graph)
    executable = call(driver.cuGraphInstantiate, graph, 0)
    owner.callback(driver.cuGraphExecDestroy, executable)
    return executable
