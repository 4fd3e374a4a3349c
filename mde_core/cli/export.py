"""Export a trained model to ONNX, checked against the original."""

import argparse
from pathlib import Path

from mde_core.cli import options
from mde_core.cli.reporting import loading_torch
from mde_core.model.card import Precision
from mde_core.runtime.model_files import is_bundled, model_file
from mde_core.runtime.reference import Reference
from mde_core.utils.errors import ModelError
from mde_core.utils.progress import Throttled

EXAMPLE = "mde export runs/proposed/best.safetensors --out scope.onnx"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="M", help="a .safetensors model")
    options.add_output_file(parser, ".onnx")
    options.add_precision(parser, "default: fp32; fp16 is for GPUs, and int8 for CPUs")


def run(args: argparse.Namespace) -> None:
    with options.output_file(args, ".onnx"):
        report, _ = export(args.model, args.out, args.precision or "fp32", args.calibration)
    print(f"wrote {args.out}\n{report}")


def export(
    model: Path, out: Path, precision: Precision, frames: Path | None
) -> tuple[str, Reference]:
    model = model_file(model, "torch" if is_bundled(model) else "auto")
    if model.suffix.lower() != ".safetensors":
        raise ModelError(f"an export starts from a .safetensors model, not from {model.name}")
    with loading_torch():
        from mde_core.export.onnx_export import export_onnx
    return export_onnx(model, out, precision, frames, Throttled())
