"""From a torch network to a static ONNX graph."""

import io
import warnings

import onnx
import torch
from torch import nn

from mde_core.model.card import ModelCard

OPSET = 17


def traced(network: nn.Module, card: ModelCard, fold: bool = True) -> onnx.ModelProto:
    """Unless constants are folded, the weights keep their names and their values."""
    size = card.input_size
    inputs = (torch.zeros(1, size, size, 3, dtype=torch.uint8), torch.ones(1, 3, size, size))
    graph = io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
        # The tracing exporter is deprecated, but needs no further packages and writes opset 17.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            network,
            inputs,
            graph,  # type: ignore[arg-type]
            input_names=["image", "rays"],
            output_names=list(card.outputs),
            opset_version=OPSET,
            do_constant_folding=fold,
            dynamo=False,
        )
    model = onnx.load_from_string(graph.getvalue())
    # The tracer leaves some sides symbolic, though all of them are fixed.
    for output, shape in zip(model.graph.output, card.outputs.values(), strict=True):
        output.CopyFrom(
            onnx.helper.make_tensor_value_info(output.name, onnx.TensorProto.FLOAT, shape)
        )
    return model
