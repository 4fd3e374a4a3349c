"""The sequence folder: `images/`, `depth/`, `camera.yaml` and more (docs/formats.md)."""

import zipfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from mde_core.arrays import Array
from mde_core.errors import InputError
from mde_core.io.images import read_pixels, write_image
from mde_core.units import MM

IMAGES, DEPTH, BOUNDARY, MASK, OVERLAY = "images", "depth", "boundary", "mask", "overlay"
CAMERA, POSES, SURFACE = "camera.yaml", "poses.txt", "surface.ply"
DEPTH_UNIT = 0.01 * MM
SHALLOWEST_SEQUENCE = 3 * MM
FARTHEST_NEAREST_WALL = 100 * MM
ARRAY_SUFFIXES = (".npy", ".npz")  # The paper's labels, in millimetres.


def find_sequences(root: Path) -> list[Path]:
    """The sequence folders at or below `root`."""
    if (root / IMAGES).is_dir():
        return [root]
    if not root.is_dir():
        return []
    children = sorted(child for child in root.iterdir() if not child.name.startswith("."))
    return [sequence for child in children for sequence in find_sequences(child)]


def label_path(image: Path, kind: str = DEPTH) -> Path:
    """Where a label of a sequence's image lies."""
    return image.parent.parent / kind / f"{image.stem}.png"


def read_depth(path: Path) -> Array:
    """A depth label as float32 metres, NaN where unknown."""
    if path.suffix.lower() in ARRAY_SUFFIXES:
        return _read_millimetres(path)
    counts = read_pixels(path)
    if counts.dtype != np.uint16 or counts.ndim != 2:
        raise InputError(f"{path}: a depth label must be a 16-bit, single-channel PNG")
    return np.where(counts > 0, counts.astype(np.float32) * np.float32(DEPTH_UNIT), np.nan)


def _read_millimetres(path: Path) -> Array:
    try:
        with path.open("rb") as file:
            stored = np.load(file)
            values = np.squeeze(stored if isinstance(stored, np.ndarray) else stored["depth"])
        depth = values.astype(np.float32) * np.float32(MM)
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: not an array, or an .npz with the key `depth`") from error
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    if depth.ndim != 2:
        raise InputError(f"{path}: a depth label has two axes, not {depth.ndim}")
    return np.where(np.isfinite(depth) & (depth > 0), depth, np.nan)


def check_depth_unit(labels: Iterable[Path]) -> None:
    """Refuse a sequence whose labels are in another unit. One close-up alone could not tell."""
    deepest = 0.0
    for label in labels:
        depth = read_depth(label)
        deepest = max(deepest, float(np.nan_to_num(depth).max()))
        if deepest > SHALLOWEST_SEQUENCE and (depth < FARTHEST_NEAREST_WALL).any():
            return
    if deepest and label.suffix.lower() in ARRAY_SUFFIXES:
        raise InputError(
            f"{label.parent}: the largest value is {deepest / MM:g}. Which unit is it in? "
            "Arrays must hold millimetres"
        )
    if 0 < deepest <= SHALLOWEST_SEQUENCE:
        raise InputError(
            f"{label.parent}: the largest value is {deepest / DEPTH_UNIT:.0f}. Which unit is it "
            "in? Labels must count 0.01 mm, so multiply whole millimetres by 100"
        )


def write_depth(path: Path, depth: Array) -> None:
    """Store metres. What the format cannot hold becomes unknown, never a nearer wall."""
    counts = np.rint(depth / DEPTH_UNIT)
    write_image(path, np.where((counts > 0) & (counts <= 65535), counts, 0).astype(np.uint16))
