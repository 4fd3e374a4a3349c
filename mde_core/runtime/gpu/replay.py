"""A frame's work as one CUDA graph: copy in, compute, copy out. It knows nothing of TensorRT."""

import threading
import weakref
from collections.abc import Callable, Sequence
from contextlib import ExitStack

import numpy as np
from cuda.bindings import driver

from mde_core.runtime.gpu import cuda
from mde_core.utils.arrays import Array

# Puts the work on a stream, given the device addresses of the inputs and then the outputs.
Compute = Callable[[Sequence[int], int], None]


class Replay:
    def __init__(self, inputs: Sequence[Array], outputs: Sequence[Array], compute: Compute) -> None:
        """The arrays are examples, which fix the shapes and types."""
        self._compute = compute  # The graph runs on memory that this may own.
        self._inputs = len(inputs)
        self._lock = threading.Lock()
        owner = ExitStack()
        weakref.finalize(self, _release, owner)
        with cuda.on_gpu():
            self._stream = cuda.new_stream(owner)
            self._host = [cuda.pinned_copy(owner, array) for array in (*inputs, *outputs)]
            self._device = [cuda.device_memory(owner, array.nbytes) for array in self._host]
            # A first run may allocate and load kernels, which a capture forbids.
            self._enqueue()
            cuda.call(driver.cuStreamSynchronize, self._stream)
            self._graph = cuda.captured(owner, self._stream, self._enqueue)

    def __call__(self, inputs: Sequence[Array]) -> list[Array]:
        with self._lock, cuda.on_gpu():
            for pinned, array in zip(self._host[: self._inputs], inputs, strict=True):
                np.copyto(pinned, array, casting="no")
            cuda.call(driver.cuGraphLaunch, self._graph, self._stream)
            cuda.call(driver.cuStreamSynchronize, self._stream)
            return [pinned.copy() for pinned in self._host[self._inputs :]]

    def _enqueue(self) -> None:
        buffers, stream = list(zip(self._host, self._device, strict=True)), self._stream
        for pinned, address in buffers[: self._inputs]:
            cuda.call(driver.cuMemcpyHtoDAsync, address, pinned.ctypes.data, pinned.nbytes, stream)
        self._compute(self._device, int(stream))
        for pinned, address in buffers[self._inputs :]:
            cuda.call(driver.cuMemcpyDtoHAsync, pinned.ctypes.data, address, pinned.nbytes, stream)


def _release(owner: ExitStack) -> None:
    with cuda.on_gpu():
        owner.close()
