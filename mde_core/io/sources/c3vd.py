"""C3VD's folders as they are published (Bobrow et al., Medical Image Analysis 2023)."""

import re
from pathlib import Path

import numpy as np

from mde_core.io.sources.source import Truth
from mde_core.utils.errors import InputError
from mde_core.utils.files.images import list_images, read_pixels
from mde_core.utils.units import MM

FULL_SCALE, FULL_DEPTH = 65535, 100 * MM


def colour_images(folder: Path) -> dict[int, Path]:
    """By frame number: some sequences pad it in the names of depth files only."""
    return _numbered(folder, r"_color\.png")


def depth_images(folder: Path) -> dict[int, Path]:
    return _numbered(folder, r"_depth\.tiff?")


def read_truth(path: Path) -> Truth:
    counts = read_pixels(path)
    if counts.dtype != np.uint16 or counts.ndim != 2:
        raise InputError(f"{path}: C3VD's depth is a 16-bit, single-channel TIFF")
    depth = counts * np.float32(FULL_DEPTH / FULL_SCALE)
    depth[(counts == 0) | (counts == FULL_SCALE)] = np.nan
    return Truth(depth)


def _numbered(folder: Path, ending: str) -> dict[int, Path]:
    found: dict[int, Path] = {}
    for path in list_images(folder):
        name = re.fullmatch(f"([0-9]+){ending}", path.name.lower())
        if name and (twin := found.setdefault(int(name[1]), path)) != path:
            raise InputError(f"{twin} and {path.name} have the same number")
    return found
