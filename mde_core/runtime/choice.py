"""Chooses the backend from what can run here. Once a model is loading, there is no second try."""

from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from mde_core.runtime.backend import CPU, Backend
from mde_core.runtime.engine_file import Engine
from mde_core.runtime.gpu import device, library
from mde_core.runtime.model_files import is_bundled, model_file
from mde_core.utils.errors import MdeError, ModelError
from mde_core.utils.extras import needs_extra
from mde_core.utils.progress import Progress, Throttled


def load_backend(
    model: str | Path | None, backend: str = "auto", progress: Progress | None = None
) -> Backend:
    progress = progress or Throttled()
    if backend == "auto":
        backend = _fastest(
            None if is_bundled(model) else model_file(model).suffix.lower(), progress
        )
        if device.load_driver():  # Only with a GPU is there a choice to speak of.
            progress(f"the fastest backend that runs here is {backend}")
    path = model_file(model, backend)
    if backend == "tensorrt":
        return _tensorrt(path, progress)
    if backend == "torch":
        return _torch(path, progress)
    from mde_core.runtime.openvino_backend import OpenVinoBackend

    return OpenVinoBackend(path)


def describe(backend: Backend) -> str:
    idle = backend.device == CPU and device.load_driver() is not None
    hint = " (not on the GPU: see docs/deployment.md)" if idle else ""
    return f"{backend.name}, in {backend.card.precision} on {backend.device}{hint}"


def _fastest(suffix: str | None, progress: Progress) -> str:
    """For a file of this kind, or for the bundled model, which comes in two."""
    if suffix == ".engine" or _tensorrt_has_gpu(progress):
        return "tensorrt"
    if suffix == ".safetensors" or (suffix is None and _torch_has_gpu()):
        return "torch"
    return "openvino"


def _tensorrt_has_gpu(progress: Progress) -> bool:
    if not (device.load_driver() and library.is_usable() and (gpu := device.find_gpu())):
        return False
    try:
        with needs_extra("tensorrt"):
            from mde_core.runtime.gpu.tensorrt_backend import require_runnable
        require_runnable(gpu)
    except MdeError as error:
        progress(f"passing over TensorRT: {error}")
        return False
    return True


def _torch_has_gpu() -> bool:
    # Importing torch takes seconds, so the cheap questions come first.
    if device.load_driver() is None or not find_spec("torch"):
        return False
    return bool(device.find_gpu() and import_module("torch").cuda.is_available())


def _tensorrt(path: Path, progress: Progress) -> Backend:
    if not device.find_gpu():
        raise ModelError(f"the tensorrt backend needs an NVIDIA GPU for {path.name}, and sees none")
    with needs_extra("tensorrt"):
        from mde_core.runtime.gpu.engine_cache import engine_for
        from mde_core.runtime.gpu.tensorrt_backend import TensorRtBackend
    if path.suffix.lower() == ".engine":
        return TensorRtBackend(Engine.read(path))
    _, backend = engine_for(path, None, progress)
    assert backend is not None
    return backend


def _torch(path: Path, progress: Progress) -> Backend:
    with needs_extra("train"):
        from mde_core.model.weights import load_network
        from mde_core.runtime.torch_backend import TorchBackend
    network, card = load_network(path)
    if not _torch_has_gpu():
        return TorchBackend(network, card)
    from mde_core.runtime.gpu.torch_cuda_backend import TorchCudaBackend

    progress("compiling the model for the GPU")
    return TorchCudaBackend(network, card, progress)
