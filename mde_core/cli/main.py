"""Dispatches `mde COMMAND`."""

import argparse
import sys
from collections.abc import Sequence

from mde_core.cli import (
    benchmark,
    build_engine,
    evaluate,
    export,
    extract,
    importing,
    play,
    predict,
    render,
    train,
    translate,
)
from mde_core.cli.reporting import report_errors
from mde_core.memory import reuse_freed_memory

COMMANDS = {
    "predict": predict,
    "evaluate": evaluate,
    "render": render,
    "extract": extract,
    "translate": translate,
    "import": importing,
    "train": train,
    "export": export,
    "build-engine": build_engine,
    "play": play,
    "benchmark": benchmark,
}


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        "mde", description="Metric depth from a bronchoscope's camera. Not a medical device."
    )
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, module in COMMANDS.items():
        module.add_arguments(
            commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        )
    argv = list(sys.argv[1:] if argv is None else argv)
    args = parser.parse_args(argv, argparse.Namespace(words=argv[1:]))
    reuse_freed_memory()
    return report_errors(f"mde {args.command}", lambda: COMMANDS[args.command].run(args))
