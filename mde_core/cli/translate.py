"""Give renders the look of real frames, with CUT."""

import argparse
from pathlib import Path

from mde_core.cli import options
from mde_core.cli.reporting import loading_torch
from mde_core.model.card import TranslatorCard

EXAMPLE = "mde translate train data/renders data/real --out runs/cut"
DEFAULT = "default: %(default)s"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    add = actions.add_parser("train", help="train a translator, or resume").add_argument
    add("renders", type=Path, metavar="RENDERS", help="sequence folders at or below it")
    add("real", type=Path, metavar="REAL", help="the frames from mde extract")
    add("--out", type=Path, required=True, metavar="DIR", help="gets translator.safetensors")
    add("--steps", type=options.between(1, 10**8), default=50_000, help=f"one pair each; {DEFAULT}")
    add("--size", type=options.between(32, 2048), default=518, help=f"in px; {DEFAULT}")
    add("--width", type=options.between(4, 256), default=64, help=f"first channels; {DEFAULT}")
    add("--blocks", type=options.between(1, 32), default=9, help=f"residual blocks; {DEFAULT}")
    add(
        "--checkpoint-every",
        type=options.between(1, 10**8),
        default=1000,
        help=f"in steps; {DEFAULT}",
    )
    add("--seed", type=options.between(0, 2**32), default=0, help=DEFAULT)
    add = actions.add_parser("apply", help="translate renders, and copy their labels").add_argument
    add("translator", type=Path, metavar="TRANSLATOR", help="a translator.safetensors")
    add("renders", type=Path, metavar="RENDERS", help="sequence folders at or below it")
    add("--out", type=Path, required=True, metavar="DIR", help="gets the same folders")


def run(args: argparse.Namespace) -> None:
    with loading_torch():
        from mde_core.train.cut.apply import translate_folders
        from mde_core.train.cut.trainer import CutRecipe, train_translator
    if args.action == "apply":
        count = translate_folders(args.translator, args.renders, args.out)
        print(f"wrote {count} translated frames to {args.out}")
        return
    recipe = CutRecipe(
        renders=str(args.renders.resolve()),
        real=str(args.real.resolve()),
        generator=TranslatorCard(args.size, args.width, args.blocks),
        steps=args.steps,
        checkpoint_every=args.checkpoint_every,
        seed=args.seed,
    )
    if translator := train_translator(recipe, args.out):
        print(f"wrote {translator}")
