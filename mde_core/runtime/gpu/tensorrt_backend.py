"""TensorRT engines, with no torch. An engine is checked against fp32 whenever it is loaded."""

from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from mde_core.runtime.engine_file import Build, Engine
from mde_core.runtime.gpu import cuda
from mde_core.runtime.gpu.device import capability, find_gpu
from mde_core.runtime.gpu.library import load_tensorrt, release
from mde_core.runtime.gpu.replay import Replay
from mde_core.runtime.network import Outputs
from mde_core.runtime.reference import Reference
from mde_core.utils.arrays import Array
from mde_core.utils.errors import ModelError

ADVICE = "build the engine at a higher --precision, or with another release of TensorRT"


class TensorRtBackend:
    name = "tensorrt"

    def __init__(self, engine: Engine) -> None:
        here = Build(release(), find_gpu())
        engine.require_fit(here)
        self.card, self.device = engine.card, str(here.gpu)
        self.reference: Reference | None = engine.reference
        inputs, outputs = engine.reference.example(engine.card)
        with cuda.on_gpu():
            loaded = _runtime().deserialize_cuda_engine(engine.plan)
            context = None if loaded is None else loaded.create_execution_context()
        if context is None:
            raise ModelError(
                f"{here.tensorrt} cannot load the engine on {here.gpu}, for the reason that it "
                "logged; if it does not support this GPU, choose another backend"
            )
        tensors = _tensors(loaded, inputs | outputs)
        self._inputs = len(tensors) - len(outputs)  # A ViT takes no rays.
        execute = partial(_execute, context, list(tensors))
        self._replay = Replay([*inputs.values()][: self._inputs], [*outputs.values()], execute)
        engine.reference.check(self, "the engine", ADVICE)

    def __call__(self, image: Array, rays: Array) -> Outputs:
        return tuple(each[0] for each in self._replay((image, rays)[: self._inputs]))


def require_runnable(gpu: str) -> None:
    """Raises unless the installed TensorRT starts with this driver, and has code for this GPU."""
    _runtime()
    # Only TensorRT for RTX lists them.
    targets = getattr(load_tensorrt(), "ComputeCapability", None)
    if targets and not hasattr(targets, f"SM{capability(gpu)}"):
        raise ModelError(f"{release()} does not support {gpu}; install the standard TensorRT")


@cache
def _runtime() -> Any:
    """TensorRT wants one logger for the process, and a runtime that outlives its engines."""
    trt = load_tensorrt()
    try:
        return trt.Runtime(trt.Logger(trt.Logger.WARNING))
    except TypeError as error:  # How its bindings report a null pointer.
        raise ModelError(f"{release()} does not start; it may need a newer driver") from error


def _tensors(loaded: Any, examples: dict[str, Array]) -> dict[str, Array]:
    """Those of the examples that the engine has. A buffer of another size would be overrun."""
    names = [loaded.get_tensor_name(index) for index in range(loaded.num_io_tensors)]
    to_numpy = load_tensorrt().nptype
    found = {
        name: (
            tuple(loaded.get_tensor_shape(name)),
            np.dtype(to_numpy(loaded.get_tensor_dtype(name))),
        )
        for name in names
    }
    used = {name: array for name, array in examples.items() if name != "rays" or name in names}
    if found != {name: (array.shape, array.dtype) for name, array in used.items()}:
        raise ModelError("the engine's network does not match its card")
    return used


def _execute(context: Any, names: list[str], addresses: Sequence[int], stream: int) -> None:
    bound = all(map(context.set_tensor_address, names, addresses))
    if not (bound and context.execute_async_v3(stream)):
        raise ModelError("TensorRT could not run the engine; its own message is above")
