"""Dispatches `mde COMMAND`."""

import argparse
import io
import sys
from collections.abc import Sequence
from importlib import import_module

from mde_core import __version__
from mde_core.utils.memory import reuse_freed_memory
from mde_core.utils.program import report_errors, stopping_cleanly

# Each command's module, in the order of the workflow.
COMMANDS = {
    "doctor": "doctor.command",
    "calibrate": "calibrate",
    "predict": "predict",
    "extract": "extract",
    "render": "render",
    "translate": "translate",
    "import": "importing",
    "train": "train",
    "export": "export",
    "build-engine": "build_engine",
    "benchmark": "benchmark",
    "play": "play",
    "evaluate": "evaluate",
}


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv) or ["--help"]
    chosen = [words[0]] if words[0] in COMMANDS else []
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A file's name need not be UTF-8.

    def run() -> None:
        parser = build_parser(chosen or list(COMMANDS))
        args = parser.parse_args(words, argparse.Namespace(words=words[1:]))
        reuse_freed_memory()
        with stopping_cleanly():
            args.run(args)

    return report_errors(" ".join(["mde", *chosen]), run)


def build_parser(names: list[str]) -> argparse.ArgumentParser:
    """Imports only the commands that are named."""
    parser = argparse.ArgumentParser(
        "mde",
        description="Metric depth from a bronchoscope's camera. Not a medical device.",
        epilog="mde COMMAND --help gives a command's options, and an example.",
    )
    parser.add_argument("--version", action="version", version=f"mde_ros {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name in names:
        module = import_module(f"mde_core.cli.{COMMANDS[name]}")
        command = commands.add_parser(
            name,
            help=module.__doc__,
            description=module.__doc__,
            epilog=f"example:\n  {module.EXAMPLE}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        command.set_defaults(run=module.run)
        module.add_arguments(command)
    return parser
