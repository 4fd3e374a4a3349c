"""The card inside every model file: all that is needed to run it and to read its output."""

from typing import Annotated, Literal

import msgspec

from mde_core.errors import ModelError

CARD_KEY = "mde_card"
FORMAT_VERSION = 1

Positive = Annotated[float, msgspec.Meta(gt=0)]
InputSize = Annotated[int, msgspec.Meta(ge=32, le=2048, multiple_of=32)]


class Provenance(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    learnt_from: str
    simulation_only: bool
    steps: int


class ModelCard(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    format_version: int = FORMAT_VERSION
    name: str
    architecture: Literal["compact"]
    input_size: InputSize
    view: Literal["equidistant"] = "equidistant"
    normalisation: Literal["in_network"] = "in_network"
    units: Literal["metres"] = "metres"
    max_depth: Positive
    fov_deg: tuple[Positive, Positive]  # The narrowest and widest scope that it serves.
    provenance: Provenance

    def to_json(self) -> str:
        return msgspec.json.encode(self).decode()

    @classmethod
    def from_json(cls, text: str | None, origin: object) -> "ModelCard":
        if not text:
            raise ModelError(f"{origin} has no model card, so its units and view are unknown")
        try:
            version = msgspec.json.decode(text, type=_Versioned).format_version
            if version > FORMAT_VERSION:
                raise ModelError(
                    f"{origin} is in model format {version}; upgrade mde_ros to read it"
                )
            return msgspec.json.decode(text, type=cls)
        except msgspec.DecodeError as error:
            raise ModelError(f"{origin} has a broken model card: {error}") from error

    def describe(self) -> str:
        origin = self.provenance
        warning = "learnt from simulation only" if origin.simulation_only else "learnt from"
        return f"model {self.name}, {warning}: {origin.learnt_from}"


class _Versioned(msgspec.Struct):
    format_version: int
