"""Export a trained model to ONNX, checked against the original."""

import argparse
from pathlib import Path

from mde_core.errors import InputError
from mde_core.extras import needs_extra


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="M", help="a .safetensors model")
    parser.add_argument("--out", type=Path, required=True, metavar="M.onnx")
    parser.add_argument("--overwrite", action="store_true", help="replace an existing file")


def run(args: argparse.Namespace) -> None:
    if args.out.suffix.lower() != ".onnx":
        raise InputError(f"--out must name an .onnx file, not {args.out}")
    if args.out.exists() and not args.overwrite:
        raise InputError(f"{args.out} exists; add --overwrite or choose another --out")
    with needs_extra("train"):
        from mde_core.runtime.export import export_onnx
    error = export_onnx(args.model, args.out)
    print(f"wrote {args.out}; its depth is within {error:.4%} of the torch model's")
