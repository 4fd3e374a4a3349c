"""ONNX models on the CPU."""

import os
from pathlib import Path

from mde_core.arrays import Array
from mde_core.errors import ModelError
from mde_core.model.card import CARD_KEY, ModelCard

# OpenVINO reports to its maker on import unless this is set first.
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
import openvino


class OpenVinoBackend:
    name = "openvino"

    def __init__(self, path: Path) -> None:
        core = openvino.Core()
        try:
            model = core.read_model(path)
        except RuntimeError as error:
            raise ModelError(f"{path} is cut short or is not an ONNX model") from error
        entry = ["framework", CARD_KEY]
        card = model.get_rt_info(entry).astype(str) if model.has_rt_info(entry) else None
        self.card = ModelCard.from_json(card, path)
        size = self.card.input_size
        if [str(port.partial_shape) for port in model.outputs] != [f"[1,{size},{size}]"]:
            raise ModelError(f"{path}: the network does not match its card")
        # Some processors default to bfloat16, which would change the millimetres. Pinned threads
        # would fight the camera driver for their cores.
        settings = {"INFERENCE_PRECISION_HINT": "f32", "ENABLE_CPU_PINNING": False}
        self._request = core.compile_model(model, "CPU", settings).create_infer_request()
        self._inputs = len(model.inputs)  # A ViT takes no rays.

    def __call__(self, image: Array, rays: Array) -> Array:
        inputs = [image[None], rays[None]][: self._inputs]
        return self._request.infer(inputs, share_inputs=True)[0][0]
