"""Exports a network to ONNX, and runs the export against the fp32 original before keeping it."""

import base64
import os
from collections.abc import Iterable
from pathlib import Path

import onnx

from mde_core.export.int8.quantise import quantise
from mde_core.model.card import CARD_KEY, ModelCard, Precision
from mde_core.model.weights import load_network
from mde_core.runtime.folding import folded
from mde_core.runtime.half import halved, rounding_as_half
from mde_core.runtime.network import Network, Outputs
from mde_core.runtime.openvino_backend import compiled
from mde_core.runtime.reference import REFERENCE_KEY, Reference
from mde_core.runtime.torch_backend import TorchBackend
from mde_core.runtime.tracing import traced
from mde_core.runtime.views import Views, sampled_views
from mde_core.utils.arrays import Array
from mde_core.utils.errors import InputError
from mde_core.utils.files.folders import atomic_path
from mde_core.utils.progress import Progress

# ONNX Runtime reports to its maker on import unless this is set first.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

FRAMES_PER_PART = 14  # int8 takes three parts: to fit on, to choose on, and to check on.
ADVICE: dict[Precision, str] = {
    "fp32": "it was not kept",
    "fp16": "it was not kept. Use --precision fp32",
    "int8": "it was not kept. Calibrate on more varied frames, or use a higher --precision",
}


def export_onnx(
    weights: Path, out: Path, precision: Precision, frames: Path | None, progress: Progress
) -> tuple[str, Reference]:
    """Returns a report, and what it was checked on last: the user's `frames`, if there are any."""
    if precision == "int8" and frames is None:
        raise InputError("int8 needs frames from your scope: add --calibration DIR")
    original, card = load_network(weights)
    count = FRAMES_PER_PART * (3 if precision == "int8" else 1)
    own = sampled_views(frames, card, count) if frames else None
    exact, network = TorchBackend(original, card), folded(original)
    progress("running the fp32 model")
    simulated = Reference.of(exact)
    attempts: Iterable[str] = [""]
    if own and precision == "int8":
        fitting, choosing, own = _three_parts(own)
        trials = [simulated, Reference.of(exact, choosing)]
        attempts = quantise(network, card, fitting + simulated.views, trials, progress)
    references = [simulated, *([Reference.of(exact, own)] if own else [])]
    for attempt in attempts:
        progress("tracing the graph")
        graph = halved(traced(network, card)) if precision == "fp16" else traced(network, card)
        progress(f"checking the export{attempt and ', in which '}{attempt}")
        run = _at_own_precision(graph, precision)
        agreements = [reference.compare(run) for reference in references]
        if all(agreement.share_of_limit(precision) <= 1 for agreement in agreements):
            break
    for agreement in agreements:
        agreement.require(precision, f"the {precision} export", ADVICE[precision])
    _save(out, graph, card.at(precision), simulated)
    kind = "of your frames that it was not fitted to" if own else "simulated frames"
    report = f"on {len(own or simulated.views)} {kind}, it is off the fp32 depth by {agreement}"
    return report, references[-1]


def _three_parts(views: Views) -> tuple[Views, Views, Views]:
    if len(views) < 3:
        raise InputError(f"int8 needs at least 3 frames that are not blank, and got {len(views)}")
    return views[0::3], views[1::3], views[2::3]


def _at_own_precision(graph: onnx.ModelProto, precision: Precision) -> Network:
    if precision != "fp16":
        return compiled(graph.SerializeToString())
    # Any optimiser would take the roundings out again.
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    rounding = rounding_as_half(graph).SerializeToString()
    session = onnxruntime.InferenceSession(rounding, options, ["CPUExecutionProvider"])

    def run(image: Array, rays: Array) -> Outputs:
        arrays = {"image": image[None], "rays": rays[None]}
        results = session.run(None, {each.name: arrays[each.name] for each in graph.graph.input})
        return tuple(each[0] for each in results)

    return run


def _save(out: Path, graph: onnx.ModelProto, card: ModelCard, reference: Reference) -> None:
    notes = {CARD_KEY: card.to_json()}
    if card.precision != "fp32":  # An fp32 model is its own reference.
        notes[REFERENCE_KEY] = base64.b64encode(reference.to_bytes()).decode()
    onnx.helper.set_model_props(graph, notes)
    with atomic_path(out) as partial:
        partial.write_bytes(graph.SerializeToString())
