"""Exports a network to ONNX, and checks the export before keeping it."""

import io
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import torch

from mde_core.camera import FieldOfView
from mde_core.errors import ModelError
from mde_core.io.files import atomic_path
from mde_core.model.card import CARD_KEY
from mde_core.model.weights import load_network
from mde_core.runtime.backend import Backend
from mde_core.runtime.openvino_backend import OpenVinoBackend
from mde_core.runtime.pattern import tube_pattern
from mde_core.runtime.torch_backend import TorchBackend
from mde_core.view_finder import ViewFinder

OPSET = 17
TOLERANCE = 1e-3


def export_onnx(weights: Path, out: Path) -> float:
    """Write a static fp32 model, and return its largest relative error against torch."""
    network, card = load_network(weights)
    size = card.input_size
    inputs = (torch.zeros(1, size, size, 3, dtype=torch.uint8), torch.ones(1, 3, size, size))
    graph = io.BytesIO()
    with warnings.catch_warnings():
        # The tracing exporter is deprecated, but needs no further packages and writes opset 17.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            network,
            inputs,
            graph,  # type: ignore[arg-type]
            input_names=["image", "rays"],
            output_names=["depth"],
            opset_version=OPSET,
            dynamo=False,
        )
    model = onnx.load_from_string(graph.getvalue())
    onnx.helper.set_model_props(model, {CARD_KEY: card.to_json()})
    out.parent.mkdir(parents=True, exist_ok=True)
    with atomic_path(out) as partial:
        partial.write_bytes(model.SerializeToString())
        error = float(np.max(list(_errors(OpenVinoBackend(partial), TorchBackend(network, card)))))
        if not error <= TOLERANCE:
            raise ModelError(f"the export is {error:.2%} off the torch model, and was not kept")
    return error


def _errors(exported: Backend, reference: Backend) -> Iterator[float]:
    """Past the estimator, which would refuse a pattern as another scope's picture."""
    card = reference.card
    for phase, degrees in enumerate(np.linspace(*card.fov_deg, 5)[1:-1]):
        rgb = tube_pattern(320, 320, phase)
        view, _ = ViewFinder(card.input_size, kind=card.view)(rgb, FieldOfView(degrees))
        inputs = view.from_frame(rgb), view.rays
        yield float(np.abs(exported(*inputs) / reference(*inputs) - 1).max())
