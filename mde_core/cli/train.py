"""Train a model from a recipe. The same command resumes an interrupted run."""

import argparse
from pathlib import Path

from mde_core.cli.reporting import loading_torch
from mde_core.utils.share import shared_file

EXAMPLE = "mde train proposed --out runs/proposed --set schedule.epochs=10"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "recipe",
        type=Path,
        metavar="RECIPE",
        help=f"a YAML file, or one of: {', '.join(_shipped())}",
    )
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the run's folder")
    parser.add_argument(
        "--set",
        nargs="+",
        action="extend",
        default=[],
        metavar="KEY=VALUE",
        help="override the recipe, as in schedule.steps=100",
    )


def run(args: argparse.Namespace) -> None:
    # A folder of that name, such as an earlier run's, is no recipe.
    file = args.recipe if args.recipe.is_file() else _shipped().get(str(args.recipe), args.recipe)
    with loading_torch():
        from mde_core.train.recipe import read_recipe

        recipe = read_recipe(file, args.set)
        from mde_core.train.trainer import train
    if model := train(recipe, args.out):
        print(f"wrote {model}")


def _shipped() -> dict[str, Path]:
    return {path.stem: path for path in sorted(shared_file("training").glob("*.yaml"))}
