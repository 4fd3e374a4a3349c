"""The sequence folder: `images/`, `depth/`, `camera.yaml` and more (docs/formats.md)."""

import re
import zipfile
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from mde_core.arrays import Array
from mde_core.errors import InputError
from mde_core.files.folders import visible_files
from mde_core.files.images import as_region, read_pixels, write_image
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
    """Where a label of a sequence's image is written."""
    return image.parent.parent / kind / f"{image.stem}.png"


def camera_file(folder: Path) -> Path | None:
    """The folder's own calibration, however its name is spelt."""
    if (folder / CAMERA).is_file():
        return folder / CAMERA
    spelt = [path for path in folder.iterdir() if path.name.lower() in (CAMERA, "camera.yml")]
    return min(spelt, default=None)


class Labels:
    """Finds an image's labels, also where `7.jpg` has `0007.PNG`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._by_kind: dict[str, dict[str, list[Path]]] = {}

    def find(self, image: Path, kind: str = DEPTH) -> Path:
        """Where the label is, or else where it should be."""
        if (usual := label_path(image, kind)).is_file() or not usual.parent.is_dir():
            return usual
        labels = [path for path in self._alike(image, kind) if path.suffix.lower() == ".png"]
        is_certain = len(labels) == 1 and len(self._alike(image, IMAGES)) == 1
        return labels[0] if is_certain else usual

    def region(self, image: Path, kind: str, shape: tuple[int, ...]) -> Array | None:
        """A frame's `mask` if the sequence has masks, or its `boundary` if the frame has one."""
        path = self.find(image, kind)
        if not (self._folder / kind).is_dir() or (kind == BOUNDARY and not path.exists()):
            return None
        pixels = read_pixels(path)
        if pixels.shape[:2] != shape:
            raise InputError(f"{path} and its frame differ in size")
        return as_region(pixels)

    def _alike(self, image: Path, kind: str) -> list[Path]:
        if kind not in self._by_kind:
            by_name = defaultdict(list)
            for path in visible_files(image.parent.parent / kind):
                by_name[_unpadded(path)].append(path)
            self._by_kind[kind] = by_name
        return self._by_kind[kind].get(_unpadded(image), [])


def _unpadded(path: Path) -> str:
    return re.sub(r"(?<![0-9.])0+(?=[0-9])", "", path.stem)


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
