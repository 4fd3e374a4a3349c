"""Check the libraries, the GPU, TensorRT and the backends, and say how to fix each."""

import argparse
import platform
import sys
from collections.abc import Iterator
from itertools import chain

from mde_core import __version__
from mde_core.cli.doctor import backends
from mde_core.cli.doctor.findings import Finding, missing, report, run_python
from mde_core.utils.errors import MdeError
from mde_core.utils.extras import how_to_complete_base, how_to_install

EXAMPLE = "mde doctor"
BASE = (
    *("numpy", "cv2", "av", "simplejpeg", "yaml", "tqdm", "jinja2", "msgspec"),
    *("mcap", "rosbags", "apsw", "zstandard", "scipy"),
)
VERSIONS = "import numpy, cv2; print('NumPy', numpy.__version__, 'and OpenCV', cv2.__version__)"
ANATOMY = ("embreex", "SimpleITK", "skimage", "trimesh")
# extra: what it is for, and modules that show it
EXTRAS = {
    "sim": ("render", ANATOMY),
    "train": ("train, translate, import, export", ("torch", "accelerate", "onnxruntime")),
    "localization": ("localize, --ct or --surface", ANATOMY),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.description = (
        f"{parser.description}\nIt changes nothing, and exits with 1 if something is broken."
    )


def run(args: argparse.Namespace) -> None:
    report(chain(examine_packages(), backends.examine()))


def examine_packages() -> Iterator[Finding]:
    """Check Python, the base install and the extras."""
    python = f"Python {platform.python_version()} ({sys.executable})"
    yield Finding("ok", "mde_ros", f"{__version__} on {python}")
    yield _base()
    for extra, (use, modules) in EXTRAS.items():
        if absent := missing(*modules):
            yield Finding("note", f"[{extra}]", f"no {absent[0]}: no {use}", how_to_install(extra))
        else:
            yield Finding("ok", f"[{extra}]", use)


def _base() -> Finding:
    if absent := missing(*BASE):
        return Finding("FAULT", "libraries", f"no {', '.join(absent)}", how_to_complete_base())
    try:
        return Finding("ok", "libraries", run_python("-c", VERSIONS))
    except MdeError as error:
        fix = "an OpenCV from apt needs that system's NumPy: pip uninstall numpy"
        return Finding("FAULT", "libraries", f"OpenCV does not load: {error}", fix)
