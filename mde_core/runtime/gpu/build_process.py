"""TensorRT's builder, as a program of its own: it can crash, and must be stoppable.

Arguments: the ONNX file, the plan to write, and the timing cache. Each line of output is progress.
"""

import os
import sys
from pathlib import Path
from typing import Any

from mde_core.runtime.gpu.device import find_gpu
from mde_core.runtime.gpu.library import load_tensorrt
from mde_core.utils.errors import ModelError
from mde_core.utils.files.folders import atomic_path
from mde_core.utils.program import report_errors

# TensorRT logs to stdout, and its words belong with the errors.
PROGRESS = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)
trt: Any = load_tensorrt()


class Monitor(trt.IProgressMonitor):
    def __init__(self) -> None:
        trt.IProgressMonitor.__init__(self)
        self._steps: dict[str, int] = {}

    def phase_start(self, phase: str, parent: str | None, steps: int) -> None:
        self._steps[phase] = steps

    def step_complete(self, phase: str, step: int) -> bool:
        # If the parent has died, this raises, and TensorRT gives the build up.
        print(f"{phase.lower()}, {step + 1} of {self._steps[phase]}", file=PROGRESS, flush=True)
        return True

    def phase_finish(self, phase: str) -> None:
        """TensorRT requires this method."""


def build(graph: Path, plan: Path, timings: Path) -> None:
    logger = trt.Logger(trt.Logger.ERROR)
    builder = trt.Builder(logger)
    # Precision comes from the graph's own types, the one way that every release supports.
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, logger)
    if not parser.parse(graph.read_bytes()):
        faults = [parser.get_error(index) for index in range(min(parser.num_errors, 3))]
        reasons = [f"{f.node_operator()} {f.node_name()}: {f.desc()}" for f in faults]
        reason = " ".join("; ".join(reasons).split())[:600]
        raise ModelError(f"its parser refused {reason}; export the model again, or use openvino")
    config = builder.create_builder_config()
    # By default, fp32 layers would be run with the 10 bits of half precision.
    config.clear_flag(trt.BuilderFlag.TF32)
    if hasattr(trt, "ComputeCapability") and find_gpu():
        # By default, TensorRT for RTX builds for Ampere and later, and not for Turing.
        config.num_compute_capabilities = 1
        config.set_compute_capability(trt.ComputeCapability.CURRENT, 0)
    config.progress_monitor = monitor = Monitor()
    cache = _attach_timing_cache(config, timings.read_bytes() if timings.is_file() else b"")
    built = builder.build_serialized_network(network, config)
    del monitor
    if built is None:
        sys.exit(1)  # The logger has said why.
    plan.write_bytes(built)
    with atomic_path(timings) as partial:
        partial.write_bytes(cache.serialize())


def _attach_timing_cache(config: Any, stored: bytes) -> Any:
    cache = config.create_timing_cache(stored)
    if cache is None or not config.set_timing_cache(cache, False):
        cache = config.create_timing_cache(b"")
        config.set_timing_cache(cache, False)
    return cache


if __name__ == "__main__":
    sys.exit(report_errors("builder", lambda: build(*map(Path, sys.argv[1:]))))
