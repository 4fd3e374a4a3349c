"""What every backend offers, and the files that each one runs."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from mde_core.arrays import Array
from mde_core.errors import ModelError
from mde_core.extras import needs_extra
from mde_core.model.card import BUNDLED, ModelCard

if TYPE_CHECKING:
    from mde_core.runtime.reference import Reference

BUNDLED_MODEL = BUNDLED / "airway.onnx"
SUFFIXES = {
    "tensorrt": (".onnx", ".safetensors", ".engine"),
    "torch": (".safetensors",),
    "openvino": (".onnx",),
}
BACKENDS = ("auto", *SUFFIXES)
CPU = "the CPU"

Outputs = tuple[Array, ...]
Network = Callable[[Array, Array], Outputs]  # As `Backend.__call__`.
# Hears what a slow job is doing, perhaps the same words many times. It may raise to stop the job.
Progress = Callable[[str], None]


class Backend(Protocol):
    name: str
    device: str
    card: ModelCard  # With the precision that this backend runs in.
    reference: "Reference | None"  # None if this is the fp32 model itself.

    def __call__(self, image: Array, rays: Array) -> Outputs:
        """`card.outputs` for one frame, in new arrays, from uint8 RGB and `ModelView.rays`."""


def model_file(model: str | Path | None, backend: str = "auto") -> Path:
    """The file that was named, or the bundled one, if the backend can run it."""
    if backend not in BACKENDS:
        raise ModelError(f"backend {backend!r} is not available; use one of {', '.join(BACKENDS)}")
    suffixes = SUFFIXES.get(backend, SUFFIXES["tensorrt"])
    path = Path(model).expanduser() if model else BUNDLED_MODEL.with_suffix(suffixes[0])
    if not path.is_file():
        raise ModelError(f"{path}: no such model file")
    if path.suffix.lower() not in SUFFIXES["tensorrt"]:
        raise ModelError(f"{path}: a model is an .onnx, a .safetensors or an .engine file")
    if path.suffix.lower() not in suffixes:
        raise ModelError(f"the {backend} backend runs {suffixes[0]} files, not {path.name}")
    return path


def read_card(path: Path) -> ModelCard:
    """Without compiling the network, or needing a GPU."""
    if path.suffix.lower() == ".onnx":
        from mde_core.runtime.openvino_backend import read_onnx

        return read_onnx(path)[1]
    if path.suffix.lower() == ".engine":
        from mde_core.runtime.gpu.engine import Engine

        return Engine.read(path).card
    with needs_extra("train"):
        from mde_core.model.weights import read_model
    return read_model(path)[1]
