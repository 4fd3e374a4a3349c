"""Makes a trained model the bundled one.

The weights are stored once, in half precision, in `airway.safetensors`. `airway.onnx` is the graph
alone, and names the bytes of that file as its external data.
"""

import argparse
import hashlib
import json
from pathlib import Path

import onnx
from onnx import TensorProto, helper

from mde_core.model.card import BUNDLED, CARD_KEY
from mde_core.model.weights import load_network, read_model, save_tensors
from mde_core.runtime.openvino_backend import OpenVinoBackend
from mde_core.runtime.reference import Reference
from mde_core.runtime.torch_backend import TorchBackend
from mde_core.runtime.tracing import traced


def bundle(model: Path, folder: Path) -> None:
    weights, graph_file = folder / "airway.safetensors", folder / "airway.onnx"
    tensors, card = read_model(model)
    # Norms and biases are few, and some lie outside half precision's range.
    halved = {name: each.half() if each.ndim > 1 else each for name, each in tensors.items()}
    save_tensors(weights, halved, {CARD_KEY: card.to_json()})
    network, card = load_network(weights)
    graph = traced(network, card, fold=False)
    point_into(weights, graph.graph)
    # Engines are cached by the graph's bytes, which must change whenever the weights do.
    digest = hashlib.sha256(weights.read_bytes()).hexdigest()
    helper.set_model_props(graph, {CARD_KEY: card.to_json(), "weights_sha256": digest})
    graph_file.write_bytes(graph.SerializeToString())
    reference = Reference.of(TorchBackend(network, card))
    print(reference.check(OpenVinoBackend(graph_file), "the bundled graph", "do not commit it"))


def point_into(weights: Path, graph: onnx.GraphProto) -> None:
    with weights.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        data_start = file.tell()
    for tensor in graph.initializer:
        if header.get(name := tensor.name, {}).get("dtype") != "F16":
            continue
        start, end = header[name]["data_offsets"]
        onnx.external_data_helper.set_external_data(
            tensor, weights.name, data_start + start, end - start
        )
        tensor.ClearField("raw_data")
        tensor.name, tensor.data_type = f"{name}/stored", TensorProto.FLOAT16
        widen = helper.make_node("Cast", [tensor.name], [name], name, to=TensorProto.FLOAT)
        graph.node.insert(0, widen)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a .safetensors file")
    parser.add_argument("--out", type=Path, default=BUNDLED)
    arguments = parser.parse_args()
    bundle(arguments.model, arguments.out)
