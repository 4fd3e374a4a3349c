"""Chooses what runs a model file."""

from pathlib import Path
from typing import Protocol

from mde_core.arrays import Array
from mde_core.errors import ModelError
from mde_core.extras import needs_extra
from mde_core.model.card import ModelCard

BUNDLED_MODEL = Path(__file__).parents[1] / "bundled" / "airway.onnx"
SUFFIXES = {"openvino": ".onnx", "torch": ".safetensors"}
BACKENDS = ("auto", *SUFFIXES)


class Backend(Protocol):
    name: str
    card: ModelCard

    def __call__(self, image: Array, rays: Array) -> Array:
        """Metres (S x S) from uint8 RGB (S x S x 3) and `ModelView.rays`, in a new array."""


def load_backend(model: str | Path | None, backend: str = "auto") -> Backend:
    if backend not in BACKENDS:
        raise ModelError(f"backend {backend!r} is not available; use one of {', '.join(BACKENDS)}")
    bundled = BUNDLED_MODEL.with_suffix(SUFFIXES.get(backend, BUNDLED_MODEL.suffix))
    path = Path(model).expanduser() if model else bundled
    if not path.is_file():
        raise ModelError(f"{path}: no such model file")
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES.values():
        raise ModelError(f"{path}: a model is an .onnx or a .safetensors file")
    if SUFFIXES.get(backend, suffix) != suffix:
        raise ModelError(f"the {backend} backend runs {SUFFIXES[backend]} files, not {path.name}")
    if suffix == ".onnx":
        from mde_core.runtime.openvino_backend import OpenVinoBackend

        return OpenVinoBackend(path)
    with needs_extra("train"):
        from mde_core.model.weights import load_network
        from mde_core.runtime.torch_backend import TorchBackend
    return TorchBackend(*load_network(path))
