"""The card inside every model file: all that is needed to run it and to read its output."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec

from mde_core.geometry.optics import Optics
from mde_core.utils.errors import ModelError
from mde_core.view.model_view import ViewKind
from mde_core.view.recognition import UNUSABLE

BUNDLED = Path(__file__).parents[1] / "bundled"
CARD_KEY = "mde_card"
FORMAT_VERSION = 5
PATCH = 14
ANY_FOV = (1.0, 180.0)
LONGEST_AIRWAY_RANGE = 0.5
# A ViT ends in a sigmoid, which never reaches its range. This share of it means "no nearer".
SATURATED = 0.98

Architecture = Literal["compact", "vits", "vitb", "vitl"]
Precision = Literal["fp32", "fp16", "int8"]
Positive = Annotated[float, msgspec.Meta(gt=0)]
AttentionBlocks = Annotated[int, msgspec.Meta(ge=0, le=24)]
VitBlocks = Annotated[int, msgspec.Meta(ge=0, le=12)]
InputSize = Annotated[int, msgspec.Meta(ge=2 * PATCH, le=2048)]


class Provenance(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    learnt_from: str
    simulation_only: bool
    steps: int


class TranslatorCard(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The shape of CUT's generator, and the side of the pictures that it learnt on."""

    size: Annotated[int, msgspec.Meta(ge=32, le=2048)]
    width: Annotated[int, msgspec.Meta(ge=4, le=256)]
    blocks: Annotated[int, msgspec.Meta(ge=1, le=32)]


class ModelCard(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    format_version: int = FORMAT_VERSION
    name: str
    architecture: Architecture
    input_size: InputSize
    view: ViewKind = "equidistant"
    normalisation: Literal["in_network"] = "in_network"
    units: Literal["metres", "none"] = "metres"  # "none": an encoder alone, to start training.
    max_depth: Annotated[float, msgspec.Meta(ge=0)]
    fov_deg: tuple[Positive, Positive] = ANY_FOV  # The narrowest and widest scope it serves.
    scope: Optics | None = None  # If the model is tied to one scope.
    translator: TranslatorCard | None = None  # Runs in front of the network, in RG-UDA.
    attention_blocks: AttentionBlocks = 0  # In the compact network.
    vit_blocks: VitBlocks = 0  # Of DINOv2-small, in the compact network.
    uncertainty: bool = False
    recognition: bool = False  # Of instruments, and of pictures that hold no depth.
    precision: Precision = "fp32"
    provenance: Provenance

    def __post_init__(self) -> None:
        check_input_size(self.architecture, self.input_size)
        check_view(self.architecture, self.view)
        extras = ("recognition", "attention_blocks", "vit_blocks")
        if self.architecture != "compact" and any(getattr(self, name) for name in extras):
            raise ValueError(f"only the compact network has {', '.join(extras)}")
        if (self.units == "metres") != (self.max_depth > 0):
            raise ValueError("max_depth must be positive for metres, and 0 for an encoder")

    @property
    def needs_calibration(self) -> bool:
        return self.view == "equidistant"

    @property
    def takes_rays(self) -> bool:
        return self.needs_calibration or self.translator is not None

    @property
    def outputs(self) -> dict[str, tuple[int, ...]]:
        """The network's, in order, with their shapes for one frame."""
        square = (1, self.input_size, self.input_size)
        deviations = {"shape_deviation": square, "scale_deviation": (1,)}
        recognised = {"instrument": square} | dict.fromkeys([*UNUSABLE, "unfamiliarity"], (1,))
        return (
            {"depth": square}
            | (deviations if self.uncertainty else {})
            | (recognised if self.recognition else {})
        )

    @property
    def room_scale(self) -> bool:
        return self.max_depth > LONGEST_AIRWAY_RANGE

    @property
    def farthest(self) -> float:
        """Output past this means that the wall is out of range."""
        return self.max_depth * (1 if self.architecture == "compact" else SATURATED)

    def at(self, precision: Precision) -> "ModelCard":
        return msgspec.structs.replace(self, precision=precision)

    def for_any_scope(self) -> "ModelCard":
        return msgspec.structs.replace(self, fov_deg=ANY_FOV, scope=None)

    def require_metres(self) -> None:
        if self.units != "metres":
            raise ModelError(
                f"model {self.name} gives no metres; it can only start training (model.start_from)"
            )

    def require_airway_scale(self) -> None:
        self.require_metres()
        if self.room_scale:
            raise ModelError(
                f"model {self.name} is room-scale (up to {self.max_depth:g} m), and would give "
                "metres for millimetres; adapt it first with mde train"
            )

    def to_json(self) -> str:
        current = msgspec.structs.replace(self, format_version=FORMAT_VERSION)
        return msgspec.json.encode(current, enc_hook=float).decode()

    @classmethod
    def from_json(cls, text: str | None, origin: object) -> "ModelCard":
        if not text:
            raise ModelError(
                f"{origin} has no model card, so its units and view are unknown; see mde import"
            )
        try:
            version = msgspec.json.decode(text, type=_Versioned).format_version
            if version > FORMAT_VERSION:
                raise ModelError(
                    f"{origin} is in model format {version}; upgrade mde_ros to read it"
                )
            return msgspec.json.decode(text, type=cls)
        except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
            raise ModelError(f"{origin} has a broken model card: {error}") from error

    def describe(self) -> str:
        origin = self.provenance
        warning = "learnt from simulation only" if origin.simulation_only else "learnt from"
        scale = " (room-scale: not for airways)" if self.room_scale else ""
        unsure = "" if self.uncertainty else ". It gives no uncertainty"
        narrowest, widest = self.fov_deg
        lenses = "" if self.fov_deg == ANY_FOV else f", for {narrowest:g} to {widest:g} degrees"
        return f"model {self.name}{scale}{lenses}, {warning}: {origin.learnt_from}{unsure}"


class _Versioned(msgspec.Struct):
    format_version: int


def require_model_file(path: Path) -> None:
    if path.is_dir():
        inside = [file.name for file in sorted(path.glob("*.safetensors")) if file.stem != "state"]
        raise ModelError(f"{path} is a folder; name a model in it: {', '.join(inside) or 'none'}")
    if not path.is_file():
        raise ModelError(f"{path}: no such model file")


def check_view(architecture: Architecture, view: ViewKind | None) -> None:
    if (architecture, view) == ("compact", "square_crop"):
        raise ValueError(f"{architecture} does not take the {view} view")


def check_input_size(architecture: Architecture, size: int) -> None:
    if size % (step := 32 if architecture == "compact" else PATCH):
        raise ValueError(f"input_size must be a multiple of {step} for {architecture}, not {size}")
