"""Turns a foreign checkpoint into a model file, guessing nothing that it does not state."""

import math
from pathlib import Path

import torch
from torch import Tensor

from mde_core.model.card import CARD_KEY, PATCH, Architecture, ModelCard, Provenance
from mde_core.model.checkpoints import Checkpoint, Preprocessor
from mde_core.model.dpt import SHAPES, VitDpt
from mde_core.model.layouts import renamed
from mde_core.model.vit import resized_positions
from mde_core.model.weights import save_tensors
from mde_core.utils.errors import ModelError
from mde_core.utils.units import MM

PAPER_RANGE = 100 * MM
ENDOOMNI = Preprocessor((0.5, 0.5, 0.5), (0.5, 0.5, 0.5))


def import_checkpoint(
    checkpoint: Checkpoint, out: Path, size: int, kind: str | None, max_depth: float | None
) -> ModelCard:
    tensors = renamed(checkpoint.tensors)
    architecture = _architecture(checkpoint, tensors)
    has_head = any(name.startswith("head.") for name in tensors)
    kind = _kind(checkpoint, has_head, kind)
    max_depth = _range(checkpoint, architecture, kind, max_depth)
    colours = ENDOOMNI if kind == "endoomni" else checkpoint.preprocessor or Preprocessor()
    tensors["encoder.mean"] = torch.tensor(colours.image_mean)
    tensors["encoder.deviation"] = torch.tensor(colours.image_std)
    _check_strictly(checkpoint.name, tensors, architecture, has_head or max_depth > 0)
    tensors["encoder.positions"] = resized_positions(tensors["encoder.positions"], size)
    if not max_depth:
        # With its head left out, relative depth can never pass for metres.
        tensors = {name: tensor for name, tensor in tensors.items() if name.startswith("encoder.")}
    card = ModelCard(
        name=checkpoint.name,
        architecture=architecture,
        input_size=size,
        view="square_crop",
        units="metres" if max_depth else "none",
        max_depth=max_depth,
        provenance=Provenance(f"the data of {checkpoint.name}, imported as {kind}", False, 0),
    )
    save_tensors(out, tensors, {CARD_KEY: card.to_json()})
    return card


def _architecture(checkpoint: Checkpoint, tensors: dict[str, Tensor]) -> Architecture:
    if "encoder.class_token" not in tensors:
        raise ModelError(f"{checkpoint.name} holds no DINOv2 encoder")
    width = tensors["encoder.class_token"].shape[-1]
    for architecture, shape in SHAPES.items():
        if shape.width == width:
            return architecture
    raise ModelError(f"{checkpoint.name} is {width} wide; only ViT-S, B and L are supported")


def _kind(checkpoint: Checkpoint, has_head: bool, given: str | None) -> str:
    config = checkpoint.config
    if config and config.model_type not in ("depth_anything", "dinov2"):
        raise ModelError(f"{checkpoint.name} is {config.model_type}, not Depth Anything or DINOv2")
    stated = config.depth_estimation_type if config and has_head else None
    if stated == "relative" and given in ("metric", "paper"):
        raise ModelError(f"the config of {checkpoint.name} says that it is relative, not {given}")
    cut_from_a_model = any("pretrained." in name for name in checkpoint.tensors)
    if kind := given or stated or (None if has_head or cut_from_a_model else "dinov2"):
        return kind
    raise ModelError(
        f"{checkpoint.name} does not say what its output means. Give --kind: metric (with "
        "--max-depth), paper, relative or endoomni"
    )


def _range(
    checkpoint: Checkpoint, architecture: Architecture, kind: str, given: float | None
) -> float:
    """In metres, or 0 for weights that give none."""
    if kind not in ("metric", "paper"):
        if given:
            raise ModelError(f"{kind} weights give no metres, so --max-depth does not apply")
        return 0.0
    config = checkpoint.config
    taps = config.backbone_config.out_indices if config and config.backbone_config else ()
    if taps and tuple(tap - 1 for tap in taps) != SHAPES[architecture].taps:
        raise ModelError(
            f"{checkpoint.name} taps other blocks than Depth Anything V2; "
            "--kind relative imports its encoder"
        )
    stated = config.max_depth if config else None
    given = given or (PAPER_RANGE if kind == "paper" else None)
    if given and stated and not math.isclose(given, stated):
        raise ModelError(
            f"the config of {checkpoint.name} gives a range of {stated:g} m, not {given:g} m"
        )
    if max_depth := given or stated:
        return max_depth
    raise ModelError(
        f"{checkpoint.name} does not state its range. Give --max-depth: Depth Anything V2 has "
        "20m for Hypersim (indoor) and 80m for VKITTI (outdoor)"
    )


def _check_strictly(
    origin: str, tensors: dict[str, Tensor], architecture: Architecture, with_head: bool
) -> None:
    positions = tensors.get("encoder.positions", torch.empty(1, 5, 1))
    side = max(positions.numel() // SHAPES[architecture].width - 1, 1) ** 0.5
    with torch.device("meta"):
        expected = VitDpt(architecture, PATCH * int(side), 1.0).state_dict()
    expected = {n: t for n, t in expected.items() if with_head or n.startswith("encoder.")}
    shared = expected.keys() & tensors.keys()
    faults = {
        "missing": expected.keys() - shared,
        "unknown": tensors.keys() - shared,
        "of another shape": {n for n in shared if tensors[n].shape != expected[n].shape},
        "not finite": {name for name in shared if not tensors[name].isfinite().all()},
    }
    found = [f"{len(names)} {fault} ({min(names)})" for fault, names in faults.items() if names]
    if found:
        raise ModelError(f"{origin} does not fit {architecture}; tensors: {', '.join(found)}")
