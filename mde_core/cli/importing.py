"""Import Depth Anything V2, EndoOmni, the paper's checkpoints or DINOv2."""

import argparse
import re
from pathlib import Path

from mde_core.cli import options
from mde_core.cli.reporting import loading_torch
from mde_core.model.card import PATCH
from mde_core.utils.errors import InputError
from mde_core.utils.units import MM

EXAMPLE = "mde import facebook/dinov2-small --out weights/start_vits.safetensors"


def length_with_unit(text: str) -> float:
    parts = re.fullmatch(r"([0-9]*\.?[0-9]+)\s*(mm|m)", text.strip().lower())
    if not parts or not float(parts[1]):
        raise argparse.ArgumentTypeError("give a length with its unit, such as 20m or 100mm")
    return float(parts[1]) * (MM if parts[2] == "mm" else 1)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", metavar="CHECKPOINT", help="a file, a transformers folder, or a hub name")
    options.add_output_file(parser, ".safetensors")
    add(
        "--kind",
        choices=("metric", "paper", "relative", "endoomni"),
        help="what the output means, where the checkpoint does not say",
    )
    add("--max-depth", type=length_with_unit, metavar="LENGTH", help="a metric model's range: 20m")
    add(
        "--size",
        type=options.between(2 * PATCH, 2044),
        default=518,
        help=f"the input's side, a multiple of {PATCH} (default: %(default)s)",
    )


def run(args: argparse.Namespace) -> None:
    source = Path(args.source).expanduser()
    for file in (source, *source.glob("*.safetensors")):
        if args.out.exists() and file.exists() and args.out.samefile(file):
            raise InputError(f"{args.out} is the checkpoint itself; choose another --out")
    with options.output_file(args, ".safetensors"):
        _import(args)


def _import(args: argparse.Namespace) -> None:
    if args.size % PATCH:
        raise InputError(f"--size must be a multiple of {PATCH}, not {args.size}")
    with loading_torch():
        from mde_core.model.checkpoints import read_checkpoint
        from mde_core.model.importing import import_checkpoint

        checkpoint = read_checkpoint(args.source)
    card = import_checkpoint(checkpoint, args.out, args.size, args.kind, args.max_depth)
    use = f"depth up to {card.max_depth / MM:g} mm"
    if card.units != "metres":
        use = "an encoder that can start training"
    elif card.room_scale:
        use = f"room-scale depth up to {card.max_depth:g} m, to start training or score zero-shot"
    print(f"wrote {args.out}: {card.architecture} at {card.input_size} px, {use}")
