"""A training recipe: a typed YAML file, in which a misspelt key is an error."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from mde_core.model.card import (
    Architecture,
    AttentionBlocks,
    InputSize,
    VitBlocks,
    check_input_size,
    check_view,
)
from mde_core.sim.simulation import Count, Simulation
from mde_core.utils.errors import InputError
from mde_core.utils.files.text import parse_yaml_strings, read_yaml_strings
from mde_core.view.model_view import ViewKind

# The upper bound also rules out NaN and infinity.
Rate = Annotated[float, msgspec.Meta(ge=0, le=1000)]
Whole = Annotated[int, msgspec.Meta(ge=0)]
Precision = Literal["auto", "fp32", "bf16"]

# The classes below hold the compact network's defaults. A ViT's are the paper's.
VIT_DEFAULTS: dict[str, dict[str, Any]] = {
    "model": {"input_size": 518},
    "schedule": {
        "epochs": 30,
        "batch_size": 16,
        "optimizer": "adamw",
        "learning_rate": 5e-6,
        "head_rate": 10,
        "weight_decay": 0.01,
        "decay_power": 0.9,
        "precision": "auto",
        "augmentation": "paper",
        "checkpoint_every": 300,
    },
    "loss": {"metric": 0, "shape": 0, "gradient": 0, "silog": 1, "open_lumen": 1},
}


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Source(Section, frozen=True):
    """Sequences at or below `folder`. With `simulate`, they are rendered there first."""

    folder: str
    simulate: Simulation | None = None


class Model(Section, frozen=True):
    name: str = "custom"
    architecture: Architecture = "compact"
    input_size: InputSize = 128
    view: ViewKind | None = None  # For a ViT: equidistant tells it the rays, so it serves any lens.
    attention_blocks: AttentionBlocks = 4  # For compact. One to start from keeps what it has.
    backbone: str | None = None  # For compact: an imported ViT-S, whose first blocks it takes in.
    vit_blocks: VitBlocks = 6
    recognition: bool = False  # For compact: learn instruments, and pictures that hold no depth.
    max_depth_mm: Annotated[float, msgspec.Meta(ge=10, le=400)] = 100.0
    learnt_from: str = "labelled sequences"
    start_from: str | None = None  # A .safetensors model to fine-tune.
    translator: str | None = None  # RG-UDA: goes in front of the finished network.

    def __post_init__(self) -> None:
        check_input_size(self.architecture, self.input_size)
        check_view(self.architecture, self.view)
        if (self.backbone or self.recognition) and self.architecture != "compact":
            raise ValueError("backbone and recognition are for the compact network")


class Schedule(Section, frozen=True):
    steps: Whole | None = 10_000
    epochs: Count | None = None  # Counts only where `steps` is not given.
    batch_size: Annotated[int, msgspec.Meta(ge=2, le=65536)] = 32
    accumulate: Count = 1
    optimizer: Literal["muon", "adamw"] = "muon"
    learning_rate: Rate = 3e-3
    head_rate: Rate = 1.0
    backbone_rate: Rate = 0.0  # The pretrained blocks' share of the rate. 0 freezes them.
    freeze_norms: bool = False  # Batch normalisation keeps the starting model's statistics.
    weight_decay: Rate = 0.05
    decay_power: Rate | None = None
    precision: Precision = "fp32"
    augmentation: Literal["scopes", "paper"] = "scopes"
    checkpoint_every: Count = 1000

    def __post_init__(self) -> None:
        if self.steps is None and self.epochs is None:
            raise ValueError("give steps or epochs")
        if self.optimizer == "muon" and self.head_rate != 1:
            raise ValueError("head_rate needs optimizer: adamw")


class Loss(Section, frozen=True):
    """Weights of the supervised terms."""

    metric: Rate = 1.0
    shape: Rate = 1.0
    gradient: Rate = 2.0
    silog: Rate = 0.0
    open_lumen: Rate = 0.0
    invariance: Rate = 0.0  # Each view comes twice, and both are to get the same scale.

    def __post_init__(self) -> None:
        if not (self.metric or self.shape or self.gradient or self.silog):
            raise ValueError("metric, shape, gradient and silog are all 0")


class Adaptation(Section, frozen=True):
    """What is learnt from the unlabelled frames."""

    adversarial: Rate = 0.0  # DIFL
    consistency: Rate = 0.0  # CON
    repaired: bool = False  # Both as in methods/repaired.py, in place of the paper's.
    match_histograms: bool = False  # The labelled views take the unlabelled frames' colours.
    discriminator_rate: Rate = 1e-4
    separate_encoder: bool = False  # DFA
    teacher: str | None = None  # A model whose depth labels the frames.
    pseudo_labels: bool = False  # The frames bring estimated labels, as `mde adapt` writes them.
    frames_per_view: Count = 1  # In a batch: unlabelled frames for each labelled view.

    @property
    def has_labels(self) -> bool:
        return bool(self.teacher or self.pseudo_labels)

    @property
    def active(self) -> bool:
        return self.encodes_real or self.match_histograms

    @property
    def encodes_real(self) -> bool:
        return bool(self.adversarial or self.consistency or self.has_labels)

    def __post_init__(self) -> None:
        if self.teacher and self.pseudo_labels:
            raise ValueError("give teacher or pseudo_labels, not both")
        if self.frames_per_view > 1 and (self.adversarial or self.consistency):
            raise ValueError("adversarial and consistency need frames_per_view: 1")
        if self.separate_encoder and (self.has_labels or not self.adversarial):
            raise ValueError("separate_encoder needs an adversarial weight, and takes no teacher")
        if self.repaired and (self.separate_encoder or not (self.adversarial or self.consistency)):
            raise ValueError("repaired needs adversarial or consistency, and no separate_encoder")


class Recipe(Section, frozen=True):
    train: list[Source] = []
    validation: list[Source] = []
    unlabelled: list[Source] = []
    split: str | None = None  # The paper's split file, in place of the three lists.
    model: Model = Model()
    schedule: Schedule = Schedule()
    loss: Loss = Loss()
    adaptation: Adaptation = Adaptation()
    seed: Whole = 0

    @property
    def trains_head(self) -> bool:
        return self.schedule.steps != 0 and not self.adaptation.separate_encoder

    def __post_init__(self) -> None:
        if not (self.trains_head or self.model.start_from):
            raise ValueError("the head is not trained, so model.start_from must name a model")
        if self.schedule.freeze_norms and not self.model.start_from:
            raise ValueError("freeze_norms keeps the statistics of model.start_from; name one")
        if self.split and self.adaptation.pseudo_labels:
            raise ValueError("a split file's real frames have no pseudo_labels")
        if self.schedule.optimizer == "muon" and self.model.architecture != "compact":
            raise ValueError("muon is for the compact network; use optimizer: adamw")


def read_recipe(path: Path, overrides: Iterable[str] = ()) -> Recipe:
    """`overrides` are of the form `schedule.steps=100` or `train.0.folder=views`."""
    fields = read_yaml_strings(path)
    for override in overrides:
        _apply(override, fields)
    _fill_defaults(fields)
    try:
        return msgspec.convert(fields, Recipe, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{path}: {error}") from error


def _fill_defaults(fields: dict[str, Any]) -> None:
    sections = {name: fields.setdefault(name, {}) for name in VIT_DEFAULTS}
    if not all(isinstance(section, dict) for section in sections.values()):
        return  # The conversion names the fault.
    if sections["model"].get("architecture", "compact") != "compact":
        fields |= {name: VIT_DEFAULTS[name] | section for name, section in sections.items()}
    if fields["schedule"].get("epochs"):
        fields["schedule"].setdefault("steps", None)


def _apply(override: str, fields: Any) -> None:
    key, equals, value = override.partition("=")
    if not equals:
        raise InputError(
            f"an override reads KEY=VALUE, such as schedule.steps=100, not {override!r}"
        )
    *parents, last = key.split(".")
    try:
        for name in parents:
            fields = fields[int(name)] if isinstance(fields, list) else fields.setdefault(name, {})
        fields[int(last) if isinstance(fields, list) else last] = parse_yaml_strings(
            value, override
        )
    except (AttributeError, IndexError, TypeError, ValueError) as error:
        raise InputError(f"the recipe has no {key}") from error
