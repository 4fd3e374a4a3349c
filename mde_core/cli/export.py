"""Export a trained model to ONNX, checked against the original."""

import argparse
from pathlib import Path

from mde_core.cli import options
from mde_core.extras import needs_extra


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="M", help="a .safetensors model")
    options.add_output_file(parser, ".onnx")


def run(args: argparse.Namespace) -> None:
    options.check_output_file(args, ".onnx")
    with needs_extra("train"):
        from mde_core.runtime.export import export_onnx
    error = export_onnx(args.model, args.out)
    print(f"wrote {args.out}; its depth is within {error:.4%} of the torch model's")
