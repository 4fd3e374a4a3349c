"""A training recipe: a typed YAML file, in which a misspelt key is an error."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from mde_core.errors import InputError
from mde_core.io.text import parse_yaml_strings, read_yaml_strings
from mde_core.model.card import InputSize
from mde_core.sim.dataset import Count, Simulation

# The upper bound also rules out NaN and infinity.
Rate = Annotated[float, msgspec.Meta(ge=0, le=1000)]


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Source(Section, frozen=True):
    """Labelled sequences at or below `folder`. With `simulate`, they are rendered there first."""

    folder: str
    simulate: Simulation | None = None


class Model(Section, frozen=True):
    name: str = "custom"
    architecture: Literal["compact"] = "compact"
    input_size: InputSize = 128
    max_depth_mm: Annotated[float, msgspec.Meta(ge=10, le=400)] = 100.0
    learnt_from: str = "labelled sequences"
    start_from: str | None = None  # A .safetensors model to fine-tune.


class Schedule(Section, frozen=True):
    steps: Count = 10_000
    batch_size: Annotated[int, msgspec.Meta(ge=2)] = 32
    learning_rate: Rate = 3e-3
    weight_decay: Rate = 0.05
    checkpoint_every: Count = 1000


class Loss(Section, frozen=True):
    """Weights of the terms."""

    metric: Rate = 1.0
    shape: Rate = 1.0
    gradient: Rate = 2.0


class Recipe(Section, frozen=True):
    train: Annotated[list[Source], msgspec.Meta(min_length=1)]
    validation: Annotated[list[Source], msgspec.Meta(min_length=1)]
    model: Model = Model()
    schedule: Schedule = Schedule()
    loss: Loss = Loss()
    seed: Annotated[int, msgspec.Meta(ge=0)] = 0


def read_recipe(path: Path, overrides: Iterable[str] = ()) -> Recipe:
    """`overrides` are of the form `schedule.steps=100` or `train.0.folder=views`."""
    fields = read_yaml_strings(path)
    for override in overrides:
        _apply(override, fields)
    try:
        return msgspec.convert(fields, Recipe, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{path}: {error}") from error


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
