"""The `--out` of commands that write one file."""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager

from mde_core.cli import options
from mde_core.utils.errors import InputError
from mde_core.utils.files.folders import locked_file


@contextmanager
def output_file(args: argparse.Namespace, *suffixes: str) -> Iterator[None]:
    """Keep `--out` for this command, from before its work until the file is written."""
    options.check_output_file(args, *suffixes)
    if args.out.is_dir():
        raise InputError(f"{args.out} is a folder; --out must name a file")
    with locked_file(args.out):
        options.check_output_file(args, *suffixes)  # Another command may just have finished.
        yield
