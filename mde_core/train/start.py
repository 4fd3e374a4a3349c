"""The network that a run starts from, and the card of what it makes."""

import math
import re
from collections.abc import Collection
from pathlib import Path

import torch
from msgspec.structs import replace
from torch import Tensor
from torch.nn import functional

from mde_core.model.card import ANY_FOV, ModelCard, Provenance
from mde_core.model.context import CELL, from_dinov2
from mde_core.model.network import DepthNetwork
from mde_core.model.vit import resized_positions
from mde_core.model.weights import build_network, read_model
from mde_core.runtime.model_files import BUNDLED_MODEL, is_bundled
from mde_core.train.data.checks import served_degrees
from mde_core.train.data.datasets import Data
from mde_core.train.recipe import Recipe
from mde_core.utils.errors import ModelError
from mde_core.utils.units import MM

SCENE_READERS = {"summarise.0.weight", "recognition_head.hidden.weight"}


def starting_network(
    recipe: Recipe, resumed: Collection[str] = ()
) -> tuple[DepthNetwork, ModelCard, ModelCard | None]:
    """The network, a draft of its card, and the card of the model that its weights came from.

    `resumed` names the tensors of a saved state, whose network this must be.
    """
    tensors, parent = _read_parent(recipe) if recipe.model.start_from else ({}, None)
    card = _draft(recipe, parent, resumed)
    network = build_network(card)
    fresh = network.state_dict()
    if card.vit_blocks and not resumed:
        tensors = _with_backbone(recipe, tensors, card.input_size)
        # Layers that read the whole scene get more inputs, which count for nothing at first.
        for name in tensors.keys() & SCENE_READERS:
            added = fresh[name].shape[1] - tensors[name].shape[1]
            tensors[name] = functional.pad(tensors[name], (0, added))
    if resumed and card.architecture == "compact":
        tensors = {}  # The state has them all, and the bundled model may have changed since.
    if (positions := tensors.get("encoder.positions")) is not None:
        tensors["encoder.positions"] = resized_positions(positions, card.input_size)
    if parent and recipe.trains_head and (parent.room_scale or parent.units != "metres"):
        # As in the paper, only the encoder carries over from another kind of scene.
        tensors |= {name: tensor for name, tensor in fresh.items() if name.startswith("head.")}
    # A parent may lack attention, rays and extra heads, which start without changing its depth.
    network.load_state_dict({name: tensors.get(name, fresh[name]) for name in fresh})
    return network, card, parent


def _with_backbone(recipe: Recipe, tensors: dict[str, Tensor], size: int) -> dict[str, Tensor]:
    if not recipe.model.backbone:
        name = "backbone.encoder.positions"
        return tensors | {name: resized_positions(tensors[name], size, CELL)}
    path = Path(recipe.model.backbone).expanduser()
    if "backbone.encoder.positions" in tensors:
        raise ModelError(f"{recipe.model.start_from} has a backbone; leave out model.backbone")
    vit, card = read_model(path)
    if card.architecture != "vits":
        raise ModelError(f"{path} is a {card.architecture}; model.backbone takes a vits")
    return tensors | {f"backbone.{name}": each for name, each in from_dinov2(vit, size).items()}


def _read_parent(recipe: Recipe) -> tuple[dict[str, Tensor], ModelCard]:
    model = recipe.model
    path = Path(model.start_from or "").expanduser()
    if is_bundled(model.start_from):
        path = BUNDLED_MODEL.with_suffix(".safetensors")
    elif not path.exists():
        raise ModelError(f"{path}: no such model file to start from; mde import makes one")
    tensors, parent = read_model(path)
    if parent.architecture != model.architecture:
        raise ModelError(f"{path} is a {parent.architecture}; set model.architecture to that")
    if parent.translator:
        raise ModelError(f"{path} has a translator in front; start from the model without it")
    if recipe.adaptation.separate_encoder:
        parent.require_airway_scale()
    elif not recipe.trains_head:
        parent.require_metres()
    with torch.device("meta"):
        expected = build_network(parent).state_dict().keys()
    if missing := [n for n in expected - tensors.keys() if parent.max_depth or "head." not in n]:
        raise ModelError(f"{path} does not match its card: it lacks {min(missing)}")
    if extra := tensors.keys() - expected:
        raise ModelError(f"{path} does not match its card: it also has {min(extra)}")
    return tensors, parent


def _draft(recipe: Recipe, parent: ModelCard | None, resumed: Collection[str]) -> ModelCard:
    model, compact = recipe.model, recipe.model.architecture == "compact"
    max_depth, blocks, uncertainty = model.max_depth_mm * MM, model.attention_blocks, True
    view = model.view or (parent.view if parent else "equidistant" if compact else "square_crop")
    vit_blocks, recognition = model.vit_blocks if model.backbone else 0, model.recognition
    if parent:
        vit_blocks, recognition = parent.vit_blocks or vit_blocks, recognition or parent.recognition
        blocks = max(blocks, parent.attention_blocks)
    if parent and not recipe.trains_head:
        max_depth, blocks = parent.max_depth, parent.attention_blocks
        uncertainty, recognition = parent.uncertainty, parent.recognition
        if view != parent.view:
            raise ModelError(f"{parent.name} takes the {parent.view} view; another needs training")
    if resumed:
        blocks, vit_blocks = (_blocks_in(part, resumed) for part in ("context", "backbone.encoder"))
        uncertainty = "deviation_head.widening" in resumed
        recognition = "recognition_head.kind.bias" in resumed
    return ModelCard(
        name=model.name,
        architecture=model.architecture,
        input_size=model.input_size,
        view=view,
        max_depth=max_depth,
        attention_blocks=blocks if compact else 0,
        vit_blocks=vit_blocks,
        uncertainty=uncertainty,
        recognition=recognition,
        provenance=Provenance(model.learnt_from, False, 0),
    )


def _blocks_in(part: str, names: Collection[str]) -> int:
    return sum(bool(re.fullmatch(rf"{part}\.blocks\.\d+\.qkv\.bias", name)) for name in names)


def finished_card(
    recipe: Recipe, draft: ModelCard, data: Data, parent: ModelCard | None, steps: int
) -> ModelCard:
    model = recipe.model
    learnt_from, scope, served = model.learnt_from, data.scope, ANY_FOV
    sources = recipe.train + (recipe.unlabelled if recipe.adaptation.active else [])
    simulated = all(source.simulate for source in sources)
    simulated &= not (recipe.split or recipe.adaptation.teacher or model.translator)
    if draft.view == "equidistant":
        narrowest, widest = served_degrees(data.train)
        served = float(math.floor(narrowest)), float(min(math.ceil(widest), 171))
    if parent:
        origin = parent.provenance
        if steps == 0:
            learnt_from, scope, served = origin.learnt_from, parent.scope, parent.fov_deg
        elif learnt_from not in origin.learnt_from:
            # The parent's warning and credits hold for all that is made from it.
            warning = "simulation only: " if origin.simulation_only and not simulated else ""
            learnt_from += f"; before that, as {parent.name}, {warning}{origin.learnt_from}"
        else:
            learnt_from = origin.learnt_from
        simulated &= origin.simulation_only
        steps += origin.steps
    provenance = Provenance(learnt_from, simulated, steps)
    return replace(draft, fov_deg=served, scope=scope, provenance=provenance)
