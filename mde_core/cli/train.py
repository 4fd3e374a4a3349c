"""Train a model from a recipe. The same command resumes an interrupted run."""

import argparse
from pathlib import Path

from mde_core.extras import needs_extra


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("recipe", type=Path, metavar="RECIPE", help="see training/*.yaml")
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
    with needs_extra("train"):
        from mde_core.train.recipe import read_recipe

        recipe = read_recipe(args.recipe, args.set)
        from mde_core.train.trainer import train
    if model := train(recipe, args.out):
        print(f"wrote {model}")
