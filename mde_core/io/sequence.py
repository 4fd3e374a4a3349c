"""The sequence folder: `images/`, `depth/`, `camera.yaml` and more (docs/formats.md)."""

from pathlib import Path

import numpy as np

from mde_core.arrays import Array
from mde_core.errors import InputError
from mde_core.io.images import list_images, read_pixels, read_rgb, write_image
from mde_core.units import MM

IMAGES, DEPTH, BOUNDARY, OVERLAY = "images", "depth", "boundary", "overlay"
CAMERA, POSES, SURFACE = "camera.yaml", "poses.txt", "surface.ply"
DEPTH_UNIT = 0.01 * MM
SHALLOWEST_SEQUENCE = 3 * MM


def find_sequences(root: Path) -> list[Path]:
    """The sequence folders at or below `root`."""
    if (root / IMAGES).is_dir():
        return [root]
    if not root.is_dir():
        return []
    children = sorted(child for child in root.iterdir() if not child.name.startswith("."))
    return [sequence for child in children for sequence in find_sequences(child)]


def depth_path(image: Path) -> Path:
    """Where the label of a sequence's image lies."""
    return image.parent.parent / DEPTH / f"{image.stem}.png"


def read_depth(path: Path) -> Array:
    """A depth label as float32 metres, NaN where unknown."""
    counts = read_pixels(path)
    if counts.dtype != np.uint16 or counts.ndim != 2:
        raise InputError(f"{path}: a depth label must be a 16-bit, single-channel PNG")
    return np.where(counts > 0, counts.astype(np.float32) * np.float32(DEPTH_UNIT), np.nan)


def check_depth_unit(folder: Path) -> None:
    """Refuse a sequence whose labels are whole millimetres. One close-up alone could not tell."""
    deepest = 0.0
    for label in list_images(folder / DEPTH):
        deepest = max(deepest, float(np.nan_to_num(read_depth(label)).max()))
        if deepest > SHALLOWEST_SEQUENCE:
            return
    if deepest:
        raise InputError(
            f"{folder / DEPTH}: the largest value is {deepest / DEPTH_UNIT:.0f}. Which unit is it "
            "in? Labels must count 0.01 mm, so multiply whole millimetres by 100"
        )


def write_depth(path: Path, depth: Array) -> None:
    """Store metres. What the format cannot hold becomes unknown, never a nearer wall."""
    counts = np.rint(depth / DEPTH_UNIT)
    write_image(path, np.where((counts > 0) & (counts <= 65535), counts, 0).astype(np.uint16))


def read_labelled(image: Path) -> tuple[Array, Array]:
    """A sequence's image and its depth."""
    rgb, depth = read_rgb(image), read_depth(depth_path(image))
    if rgb.shape[:2] != depth.shape:
        raise InputError(f"{image} and {depth_path(image)} differ in size")
    return rgb, depth
