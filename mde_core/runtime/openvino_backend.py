"""ONNX models on the CPU."""

import base64
import os
import threading
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

from mde_core.model.card import CARD_KEY, ModelCard
from mde_core.runtime.backend import CPU
from mde_core.runtime.network import Network, Outputs
from mde_core.runtime.reference import REFERENCE_KEY, Reference
from mde_core.utils.arrays import Array
from mde_core.utils.errors import ModelError

# OpenVINO reports to its maker on import unless this is set first.
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
import openvino

# Some processors default to bfloat16, which would change the millimetres. Pinned threads would
# fight the camera driver for their cores.
SETTINGS = {"INFERENCE_PRECISION_HINT": "f32", "ENABLE_CPU_PINNING": False}
SLOW = 0.2  # Seconds.


class OpenVinoBackend:
    name, device = "openvino", CPU

    def __init__(self, path: Path) -> None:
        model, self.card, self.reference = read_onnx(path)
        self._run = compiled(model)
        # Integer arithmetic differs between processors, and fused layers between releases.
        if self.reference:
            self.reference.check(self, f"on this processor, {path.name}", "use an fp32 export")

    def __call__(self, image: Array, rays: Array) -> Outputs:
        return self._run(image, rays)


@cache
def _core() -> openvino.Core:
    """One for the process. Each Core's CPU plugin installs a signal stack, and frees it at its end.

    With several, a freed stack can stay installed, and the next signal is a segmentation fault.
    """
    return openvino.Core()


def compiled(model: openvino.Model | bytes) -> Network:
    core = _core()
    model = core.read_model(model) if isinstance(model, bytes) else model
    request = core.compile_model(model, "CPU", SETTINGS).create_infer_request()
    inputs = len(model.inputs)  # A ViT takes no rays.
    lock, is_slow = threading.Lock(), True

    def run(image: Array, rays: Array) -> Outputs:
        nonlocal is_slow
        feed = [image[None], rays[None]][:inputs]
        with lock:
            started = time.monotonic()
            if is_slow:
                _infer_interruptibly(request, feed)
            else:
                request.infer(feed, share_inputs=True, share_outputs=True)
            is_slow = time.monotonic() - started > SLOW
            return tuple(tensor.data[0].copy() for tensor in request.output_tensors)

    return run


def _infer_interruptibly(request: openvino.InferRequest, feed: list[Array]) -> None:
    """Python hears Ctrl-C only between calls. The hop to another thread costs a little time."""
    request.start_async(feed)
    try:
        while not request.wait_for(round(1000 * SLOW)):
            pass
    except BaseException:
        request.cancel()
        with suppress(RuntimeError):  # It says that it was cancelled.
            request.wait()
        raise


def read_onnx(path: Path) -> tuple[openvino.Model, ModelCard, Reference | None]:
    try:
        model = _core().read_model(path)
    except RuntimeError as error:
        raise ModelError(
            f"{path} is cut short, is not an ONNX model, or lacks its external data (the bundled "
            "one needs airway.safetensors beside it)"
        ) from error

    def note(key: str) -> str:
        entry = ["framework", key]
        return model.get_rt_info(entry).astype(str) if model.has_rt_info(entry) else ""

    card = ModelCard.from_json(note(CARD_KEY), path)
    if [port.partial_shape for port in model.outputs] != [
        openvino.PartialShape(list(shape)) for shape in card.outputs.values()
    ]:
        raise ModelError(f"{path}: the network does not match its card")
    if card.precision == "fp32":
        return model, card, None
    return model, card, Reference.from_bytes(base64.b64decode(note(REFERENCE_KEY) + "=="), path)
