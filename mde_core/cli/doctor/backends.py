"""Checks the GPU, and each backend that can run a model."""

from collections.abc import Iterator

from mde_core.cli.doctor.findings import Finding, missing, run_python
from mde_core.runtime.gpu import device, library
from mde_core.utils.errors import MdeError
from mde_core.utils.extras import how_to_complete_base, how_to_install

RUN_BUNDLED = """
from mde_core import DepthEstimator, FieldOfView, Framing
from mde_core.runtime.choice import describe
from mde_core.runtime.pattern import tube_pattern
estimator = DepthEstimator.load(backend="{backend}", framing=Framing(screening=False))
frame = estimator(tube_pattern(320, 240), FieldOfView(100))
assert 0.001 < frame.depth[60, 80] < 0.1, "the bundled model's depth is wrong"
"""
RUN_OPENVINO = RUN_BUNDLED.format(backend="openvino") + (
    'import openvino; print(openvino.__version__.partition("-")[0])'
)
RUN_DEFAULT = RUN_BUNDLED.format(backend="auto") + "print(describe(estimator.backend))"
BUILD_TIMEOUT = 900  # Seconds. The first run may build an engine.
LOAD_TENSORRT = "from mde_core.runtime.gpu.library import release; print(release())"
LOAD_TORCH = "import torch; print(torch.__version__, int(torch.cuda.is_available()))"


def examine() -> Iterator[Finding]:
    gpu = _gpu()
    yield gpu
    yield _tensorrt(gpu.verdict == "ok")
    if not missing("torch"):
        yield _torch(gpu.verdict == "ok")
    yield _openvino()
    if gpu.verdict == "ok":  # With no GPU, the default is OpenVINO.
        yield _default()


def _gpu() -> Finding:
    try:
        name = device.find_gpu()
    except MdeError as error:
        state, _, fix = str(error).partition("; ")
        return Finding("FAULT", "GPU", state, fix)
    if name:
        return Finding("ok", "GPU", name)
    fix = "if you have one, check nvidia-smi and CUDA_VISIBLE_DEVICES; in Docker add --gpus all"
    return Finding("note", "GPU", "none: the bundled model needs none", fix)


def _tensorrt(has_gpu: bool) -> Finding:
    fix = how_to_install("tensorrt")
    if not library.installed_name():
        return Finding("note", "TensorRT", "not installed: no engines", fix)
    if not library.is_usable() or missing("onnx"):
        return Finding("note", "TensorRT", "unused without cuda-bindings and onnx", fix)
    try:
        release = run_python("-c", LOAD_TENSORRT)
    except MdeError as error:
        fix = "install TensorRT 10.3 or newer, for the CUDA version that nvidia-smi shows"
        return Finding("FAULT" if has_gpu else "note", "TensorRT", str(error), fix)
    use = "for the GPU" if has_gpu else "with no GPU to run on"
    return Finding("ok", "TensorRT", f"{release}, {use}")


def _torch(has_gpu: bool) -> Finding:
    fix = "install the build for your driver, from pytorch.org"
    try:
        version, sees_gpu = run_python("-c", LOAD_TORCH).split()
    except MdeError as error:
        return Finding("FAULT", "torch", f"it does not load: {error}", fix)
    if has_gpu and sees_gpu == "0":
        return Finding("note", "torch", f"{version} cannot use the GPU", fix)
    return Finding("ok", "torch", f"{version}, on the {'GPU' if has_gpu else 'CPU'}")


def _openvino() -> Finding:
    try:
        return Finding("ok", "OpenVINO", f"{run_python('-c', RUN_OPENVINO)} ran the bundled model")
    except MdeError as error:
        return Finding("FAULT", "OpenVINO", str(error), how_to_complete_base())


def _default() -> Finding:
    try:
        backend = run_python("-c", RUN_DEFAULT, timeout=BUILD_TIMEOUT)
    except MdeError as error:
        fix = "mde benchmark shows the whole error; backend:=openvino runs on the CPU"
        return Finding("FAULT", "Default backend", str(error), fix)
    return Finding("ok", "Default backend", f"{backend}, ran the bundled model")
