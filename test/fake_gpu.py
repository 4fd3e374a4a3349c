"""Stands in for a GPU: CUDA's driver on host memory, and engines that are ONNX run on the CPU.

Like the real one, it does nothing until a stream is waited for, serves only threads that have a
context, and refuses to allocate during a capture.
"""

import ctypes
import sys
import threading
from collections import Counter
from types import SimpleNamespace

import numpy as np
import onnx
from cuda.bindings import driver

from mde_core.runtime.gpu import builder, cuda, device, library, tensorrt_backend
from mde_core.runtime.openvino_backend import compiled

STATUS = driver.CUresult
# A "plan" is the graph itself.
BUILDER = """
import shutil, sys, time
for step in range({steps}):
    print("timing tactics,", step, flush=True)
    time.sleep(0.1)
shutil.copy(*sys.argv[1:3])
"""


class FakeGpu:
    def __init__(self, monkeypatch):
        self.name, self.status, self.capability = "Fake GPU", 0, (8, 6)
        self.distort = lambda depth: depth
        self.calls, self.held = Counter(), {}
        self._queued, self._capture, self._contexts = [], None, Counter()
        self._patch = monkeypatch.setattr
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        bare = SimpleNamespace(**vars(ctypes) | {"CDLL": lambda name: BareDriver(self)})
        self._patch(device, "ctypes", bare)
        self._patch(cuda, "_context", lambda: "primary")
        self._patch(tensorrt_backend, "_runtime", lambda: self)
        self.build_in(seconds=0)
        for name, function in self._driver().items():
            self._patch(driver, name, self._guarded(name, function))

    def build_in(self, seconds):
        script = BUILDER.format(steps=round(10 * seconds))
        self._patch(builder, "COMMAND", (sys.executable, "-c", script))

    def enqueue(self, job):
        (self._queued if self._capture is None else self._capture).append(job)

    def deserialize_cuda_engine(self, plan):
        return FakeEngine(self, plan)

    def _driver(self):
        def copy(target, source, size, stream):
            self.enqueue(lambda: ctypes.memmove(target, source, size))

        def use_context(change):
            self._contexts[threading.get_ident()] += change

        def end_capture(stream):
            jobs, self._capture = self._capture, None
            return self._hold(jobs)

        def synchronize(stream):
            while self._queued:
                self._queued.pop(0)()

        def release(handle):
            del self.held[handle]

        return {
            "cuCtxPushCurrent": lambda context: use_context(1),
            "cuCtxPopCurrent": lambda: use_context(-1),
            "cuStreamCreate": lambda flags: self._hold(object()),
            "cuMemAlloc": self._allocate,
            "cuMemHostAlloc": self._allocate,
            "cuStreamBeginCapture": lambda stream, mode: setattr(self, "_capture", []),
            "cuStreamEndCapture": end_capture,
            "cuGraphInstantiate": lambda graph, flags: self._hold(list(self.held[graph])),
            "cuGraphLaunch": lambda graph, stream: self._queued.extend(self.held[graph]),
            "cuStreamSynchronize": synchronize,
            **{f"cuMemcpy{way}Async": copy for way in ("HtoD", "DtoH", "DtoD")},
            **dict.fromkeys(("cuMemFree", "cuMemFreeHost", "cuStreamDestroy"), release),
            **dict.fromkeys(("cuGraphDestroy", "cuGraphExecDestroy"), release),
        }

    def _guarded(self, name, function):
        def call(*arguments):
            self.calls[name] += 1
            if name != "cuCtxPushCurrent" and not self._contexts[threading.get_ident()]:
                return (STATUS.CUDA_ERROR_INVALID_CONTEXT,)
            if self._capture is not None and ("Alloc" in name or "Synchronize" in name):
                return (STATUS.CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,)
            if self.status and name == "cuGraphLaunch":
                return (STATUS(self.status),)
            return STATUS.CUDA_SUCCESS, function(*arguments)

        call.__name__ = name
        return call

    def _allocate(self, size, flags=0):
        memory = np.full(size, 255, np.uint8)
        return self._hold(memory, memory.ctypes.data)

    def _hold(self, thing, handle=None):
        self.held[handle := handle or id(thing)] = thing
        return handle


class BareDriver:
    """libcuda, as ctypes shows it."""

    def __init__(self, gpu):
        self._gpu = gpu
        self.cuInit = lambda flags: gpu.status
        self.cuDeviceGet = lambda *_: 0

    def cuDeviceGetAttribute(self, result, attribute, index):
        result._obj.value = self._gpu.capability[attribute - 75]
        return 0

    def cuDeviceGetName(self, buffer, length, index):
        buffer.value = self._gpu.name.encode()
        return 0


class FakeEngine:
    """TensorRT's engine, and its execution context too."""

    def __init__(self, gpu, plan):
        graph = onnx.load_from_string(plan).graph
        self._gpu, self._run, self._addresses = gpu, compiled(plan), {}
        self._types = {each.name: each.type.tensor_type for each in (*graph.input, *graph.output)}
        self._outputs = [each.name for each in graph.output]
        self.num_io_tensors = len(self._types)

    def create_execution_context(self):
        return self

    def get_tensor_name(self, index):
        return sorted(self._types)[index]

    def get_tensor_shape(self, name):
        return [side.dim_value for side in self._types[name].shape.dim]

    def get_tensor_dtype(self, name):
        trt = library.load_tensorrt()
        kinds = {onnx.TensorProto.UINT8: trt.uint8, onnx.TensorProto.FLOAT: trt.float32}
        return kinds[self._types[name].elem_type]

    def set_tensor_address(self, name, address):
        shape, dtype = self.get_tensor_shape(name), np.uint8 if name == "image" else np.float32
        self._addresses[name] = self._gpu.held[address].view(dtype).reshape(shape)
        return True

    def execute_async_v3(self, stream):
        image, rays = self._addresses["image"][0], self._addresses.get("rays", np.empty((1, 0)))[0]

        def run():
            depth, *rest = self._run(image, rays)
            for name, result in zip(self._outputs, (self._gpu.distort(depth), *rest), strict=True):
                np.copyto(self._addresses[name], result)

        self._gpu.enqueue(run)
        return stream in self._gpu.held
