"""The kinds of model file, and which backend runs each."""

from pathlib import Path

from mde_core.model.card import BUNDLED, ModelCard, require_model_file
from mde_core.runtime.engine_file import Engine
from mde_core.utils.errors import ModelError
from mde_core.utils.extras import needs_extra

BUNDLED_NAME = "bundled"  # What users call it, in place of a file.
BUNDLED_MODEL = BUNDLED / "airway.onnx"
SUFFIXES = {
    "tensorrt": (".onnx", ".safetensors", ".engine"),
    "torch": (".safetensors",),
    "openvino": (".onnx",),
}
BACKENDS = ("auto", *SUFFIXES)


def is_bundled(model: str | Path | None) -> bool:
    return not model or str(model) == BUNDLED_NAME


def model_file(model: str | Path | None, backend: str = "auto") -> Path:
    """The file that was named, or the bundled one, if the backend can run it."""
    if backend not in BACKENDS:
        raise ModelError(f"backend {backend!r} is not available; use one of {', '.join(BACKENDS)}")
    suffixes = SUFFIXES.get(backend, SUFFIXES["tensorrt"])
    path = (
        BUNDLED_MODEL.with_suffix(suffixes[0])
        if is_bundled(model)
        else Path(str(model)).expanduser()
    )
    require_model_file(path)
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
        return Engine.read(path).card
    with needs_extra("train"):
        from mde_core.model.weights import card_of
    return card_of(path)
