"""Builds each engine once for its weights, precision, TensorRT release and GPU."""

import hashlib
import tempfile
from contextlib import suppress
from pathlib import Path

from mde_core.model.card import Precision
from mde_core.runtime.engine_file import Build, Engine
from mde_core.runtime.gpu.builder import build_plan
from mde_core.runtime.gpu.device import find_gpu
from mde_core.runtime.gpu.library import release
from mde_core.runtime.gpu.tensorrt_backend import TensorRtBackend
from mde_core.runtime.model_files import read_card
from mde_core.utils.errors import ModelError
from mde_core.utils.extras import needs_extra
from mde_core.utils.files.cache import cache_folder, drop_least_used
from mde_core.utils.progress import Progress

ENGINES_KEPT = 8


def engine_for(
    model: Path, precision: Precision | None, progress: Progress
) -> tuple[Engine, TensorRtBackend | None]:
    """The engine and, where there is a GPU, the backend in which it passed its check."""
    tensorrt, gpu, own = release(), find_gpu(), read_card(model).precision
    precision = precision or ("fp16" if own == "fp32" else own)
    machine = _digest(f"{tensorrt} {gpu}".encode())
    entry = cache_folder() / f"{_digest(model.read_bytes())}-{precision}-{machine}.engine"
    if entry.is_file():
        try:
            engine = Engine.read(entry)
            with suppress(OSError):  # A full cache may be read-only.
                entry.touch()
            return engine, TensorRtBackend(engine) if gpu else None
        except ModelError as error:
            progress(f"building the cached engine again, because {error}")
    _require_writable(cache_folder())
    progress(f"preparing {model.name} for TensorRT")
    with needs_extra("tensorrt"):
        from mde_core.runtime.gpu.engine_source import engine_source
    graph, card, reference = engine_source(model, precision)
    plan = build_plan(graph, cache_folder() / f"{machine}.timings", progress)
    engine = Engine(card, Build(tensorrt, gpu), reference, plan)
    backend = TensorRtBackend(engine) if gpu else None  # Raises if the check fails.
    engine.save(entry)
    drop_least_used(cache_folder(), ".engine", ENGINES_KEPT)
    return engine, backend


def _require_writable(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise ModelError(
            f"engines cannot be cached in {folder} ({error.strerror}); set XDG_CACHE_HOME to a "
            "folder that can be written, or name an .engine file as the model"
        ) from error


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:20]
