"""The TensorRT that is installed. TensorRT for RTX has the same calls, and serves in its place."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

from mde_core.utils.errors import ModelError
from mde_core.utils.extras import needs_extra

OLDEST = (10, 3)


def installed_name() -> str | None:
    return next((name for name in ("tensorrt", "tensorrt_rtx") if find_spec(name)), None)


def is_usable() -> bool:
    """JetPack has TensorRT from the start, and the rest only with the extra."""
    return bool(installed_name() and find_spec("cuda") and find_spec("cuda.bindings"))


def load_tensorrt() -> Any:
    try:
        with needs_extra("tensorrt"):
            trt = import_module(installed_name() or "tensorrt")
    except (ImportError, OSError) as error:
        raise ModelError(f"TensorRT is installed, but does not load: {error}") from error
    if trt.__name__ == "tensorrt" and tuple(map(int, trt.__version__.split(".")[:2])) < OLDEST:
        raise ModelError(
            f"TensorRT {trt.__version__} is too old; install 10.3 or newer (JetPack 6.1), or "
            "choose another backend"
        )
    return trt


def release() -> str:
    """Such as `tensorrt 10.3.0`. An engine runs only on the release that built it."""
    trt = load_tensorrt()
    return f"{trt.__name__} {trt.__version__}"
