"""From a model file to the graph that TensorRT builds, and the fp32 depth that it must give."""

import shutil
import tempfile
from pathlib import Path

import onnx

from mde_core.model.card import ModelCard, Precision
from mde_core.runtime.half import halved
from mde_core.runtime.model_files import BUNDLED_MODEL
from mde_core.runtime.reference import Reference
from mde_core.utils.errors import ModelError
from mde_core.utils.extras import needs_extra


def engine_source(model: Path, precision: Precision) -> tuple[bytes, ModelCard, Reference]:
    """An fp32 model can be halved here. Any other keeps the precision that it was exported in."""
    graph, card, reference = (_read if model.suffix.lower() == ".onnx" else _traced)(model)
    if (card.precision, precision) == ("fp32", "fp16"):
        graph, card = halved(graph), card.at("fp16")
    if card.precision != precision:
        raise ModelError(
            f"{model} is {card.precision}; for {precision}, start from the .safetensors model"
        )
    return graph.SerializeToString(), card, reference


def _read(model: Path) -> tuple[onnx.ModelProto, ModelCard, Reference]:
    from mde_core.runtime.openvino_backend import OpenVinoBackend, read_onnx

    _, card, stored = read_onnx(model)
    return _whole_graph(model), card, stored or Reference.of(OpenVinoBackend(model))


def _whole_graph(model: Path) -> onnx.ModelProto:
    if model != BUNDLED_MODEL:
        return onnx.load(model)
    # Installers may link files into place, and onnx takes weights from no link.
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(model.with_suffix(".safetensors"), folder)
        return onnx.load(shutil.copy(model, folder))


def _traced(model: Path) -> tuple[onnx.ModelProto, ModelCard, Reference]:
    with needs_extra("train"):
        from mde_core.model.weights import load_network
        from mde_core.runtime.folding import folded
        from mde_core.runtime.torch_backend import TorchBackend
        from mde_core.runtime.tracing import traced
    network, card = load_network(model)
    reference = Reference.of(TorchBackend(network, card))
    return traced(folded(network), card), card, reference
