"""The network that a run starts from, and the card of what it makes."""

import math
from pathlib import Path

from mde_core.errors import ModelError
from mde_core.model.card import ANY_FOV, ModelCard, Provenance, view_of
from mde_core.model.network import DepthNetwork
from mde_core.model.vit import resized_positions
from mde_core.model.weights import build_network, read_model
from mde_core.runtime.backend import BUNDLED_MODEL
from mde_core.train.checks import served_degrees
from mde_core.train.data import Data
from mde_core.train.recipe import Recipe
from mde_core.units import MM


def starting_network(recipe: Recipe) -> tuple[DepthNetwork, ModelCard | None]:
    """The network, and the card of the model that its weights came from."""
    model = recipe.model
    if model.start_from is None:
        return build_network(model.architecture, model.input_size, _range(recipe, None)), None
    path = Path(model.start_from).expanduser()
    if model.start_from == "bundled":
        path = BUNDLED_MODEL.with_suffix(".safetensors")
    tensors, parent = read_model(path)
    if parent.architecture != model.architecture:
        raise ModelError(f"{path} is a {parent.architecture}; set model.architecture to that")
    if parent.translator:
        raise ModelError(f"{path} has a translator in front; start from the model without it")
    if recipe.adaptation.separate_encoder:
        parent.require_airway_scale()
    elif not recipe.trains_head:
        parent.require_metres()
    network = build_network(model.architecture, model.input_size, _range(recipe, parent))
    if (positions := tensors.get("encoder.positions")) is not None:
        tensors["encoder.positions"] = resized_positions(positions, model.input_size)
    if recipe.trains_head and (parent.room_scale or parent.units != "metres"):
        # As in the paper, only the encoder carries over from another kind of scene.
        tensors |= {n: t for n, t in network.state_dict().items() if n.startswith("head.")}
    network.load_state_dict(tensors)
    return network, parent


def finished_card(recipe: Recipe, data: Data, parent: ModelCard | None, steps: int) -> ModelCard:
    model, kind = recipe.model, view_of(recipe.model.architecture)
    learnt_from, scope, served = model.learnt_from, data.scope, ANY_FOV
    sources = recipe.train + (recipe.unlabelled if recipe.adaptation.active else [])
    simulated = all(source.simulate for source in sources)
    simulated &= not (recipe.split or recipe.adaptation.teacher or model.translator)
    if kind == "equidistant":
        narrowest, widest = served_degrees(data.train)
        served = float(math.floor(narrowest)), float(min(math.ceil(widest), 171))
    if parent and steps == 0:
        learnt_from, scope, served = parent.provenance.learnt_from, parent.scope, parent.fov_deg
    if parent:
        simulated &= parent.provenance.simulation_only
        steps += parent.provenance.steps
    return ModelCard(
        name=model.name,
        architecture=model.architecture,
        input_size=model.input_size,
        view=kind,
        max_depth=_range(recipe, parent),
        fov_deg=served,
        scope=scope,
        provenance=Provenance(learnt_from, simulated, steps),
    )


def _range(recipe: Recipe, parent: ModelCard | None) -> float:
    return parent.max_depth if parent and not recipe.trains_head else recipe.model.max_depth_mm * MM
