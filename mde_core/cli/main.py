"""Dispatches `mde COMMAND`.

A command is a module with a docstring, an `EXAMPLE`, `add_arguments(parser)` and `run(args)`.
"""

import argparse
import io
import sys
from collections.abc import Mapping, Sequence
from importlib import import_module

from mde_core import __version__
from mde_core.utils.memory import reuse_freed_memory
from mde_core.utils.program import report_errors, stopping_cleanly

# Each command's module, in the order of the workflow.
COMMANDS = {
    "doctor": "mde_core.cli.doctor.command",
    "calibrate": "mde_core.cli.calibrate",
    "hand-eye": "mde_core.cli.hand_eye",
    "predict": "mde_core.cli.predict",
    "localize": "mde_core.cli.localize",
    "adapt": "mde_core.cli.adapt",
    "extract": "mde_core.cli.extract",
    "render": "mde_core.cli.render",
    "translate": "mde_core.cli.translate",
    "import": "mde_core.cli.importing",
    "train": "mde_core.cli.train",
    "export": "mde_core.cli.export",
    "build-engine": "mde_core.cli.build_engine",
    "benchmark": "mde_core.cli.benchmark",
    "evaluate": "mde_core.cli.evaluate",
}


def main(argv: Sequence[str] | None = None, commands: Mapping[str, str] = COMMANDS) -> int:
    """Run a command and return its exit status. A caller may add to `commands`, or replace some."""
    words = list(sys.argv[1:] if argv is None else argv) or ["--help"]
    chosen = {words[0]: commands[words[0]]} if words[0] in commands else {}
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A file's name need not be UTF-8.

    def run() -> None:
        args = build_parser(chosen or commands).parse_args(words)
        reuse_freed_memory()
        with stopping_cleanly():
            args.run(args)

    return report_errors(" ".join(["mde", *chosen]), run)


def build_parser(commands: Mapping[str, str]) -> argparse.ArgumentParser:
    """Import these commands' modules, and no others."""
    parser = argparse.ArgumentParser(
        "mde",
        description="Metric depth from a bronchoscope's camera. Not a medical device.",
        epilog="mde COMMAND --help gives a command's options, and an example.",
    )
    parser.add_argument("--version", action="version", version=f"mde_ros {__version__}")
    subparsers = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, module_name in commands.items():
        module = import_module(module_name)
        command = subparsers.add_parser(
            name,
            help=module.__doc__,
            description=module.__doc__,
            epilog=f"example:\n  {module.EXAMPLE}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        command.set_defaults(run=module.run)
        module.add_arguments(command)
    return parser
