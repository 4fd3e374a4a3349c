"""Build a TensorRT engine for this machine's GPU, checked against the fp32 model."""

import argparse
import tempfile
from pathlib import Path

from mde_core.cli import options
from mde_core.cli.export import export
from mde_core.runtime.gpu.library import load_tensorrt
from mde_core.runtime.model_files import is_bundled, model_file
from mde_core.utils.errors import InputError
from mde_core.utils.extras import needs_extra
from mde_core.utils.progress import Throttled

EXAMPLE = "mde build-engine scope.onnx --out scope.engine"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model", type=Path, nargs="?", metavar="M", help=".onnx or .safetensors; default: bundled"
    )
    options.add_output_file(parser, ".engine")
    options.add_precision(parser, "default: fp16, or int8 for an int8 export")


def run(args: argparse.Namespace) -> None:
    with options.output_file(args, ".engine"):
        _build(args)


def _build(args: argparse.Namespace) -> None:
    model = model_file(
        args.model, "torch" if args.calibration and is_bundled(args.model) else "auto"
    )
    if model.suffix.lower() == ".engine":
        raise InputError(f"{model} is an engine already; give the model that it was built from")
    load_tensorrt()
    with needs_extra("tensorrt"):
        from mde_core.runtime.gpu.engine_cache import engine_for
    own_frames = None
    with tempfile.TemporaryDirectory() as scratch:
        if args.calibration or (args.precision == "int8" and model.suffix.lower() != ".onnx"):
            weights, model = model, Path(scratch) / f"{model.stem}.onnx"
            report, own_frames = export(weights, model, args.precision or "fp16", args.calibration)
            print(report)
        engine, backend = engine_for(model, args.precision, Throttled())
    verdict = "it is unchecked, since there is no GPU here; it will be checked when it is loaded"
    if backend:
        frames = own_frames or engine.reference
        agreement = frames.check(backend, "the engine", "it was not kept")
        verdict = f"on {backend.device} it is off the fp32 depth by {agreement}"
    engine.save(args.out)
    print(f"wrote {args.out}: {engine.card.precision}, for {engine.build.tensorrt}\n{verdict}")
