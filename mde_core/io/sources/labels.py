"""Ground truth in files, and the one rule for a label whose size differs from its image's."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from mde_core.io.depth_unit import DepthUnit
from mde_core.io.sources import sequence
from mde_core.io.sources.source import ReaderOptions, Truth
from mde_core.utils.arrays import Array
from mde_core.utils.errors import InputError
from mde_core.utils.files.images import TIFF_SUFFIXES, as_region, read_pixels

LABEL_SUFFIXES = (".png", *TIFF_SUFFIXES)


def on_grid(values: Array, shape: tuple[int, ...], what: str) -> Array:
    """Return an H x W map of a frame at another size, with no value blended across an edge.

    An image and its label show the same picture, so their aspect ratios must agree to a pixel.
    Neither is ever resized: what is compared with a label is carried onto the label's grid.
    """
    (rows, columns), (height, width) = values.shape, shape[:2]
    if (rows, columns) == (height, width):
        return values
    if abs(columns * height - rows * width) > max(rows, columns, height, width):
        raise InputError(f"{what} differ in aspect ratio: {columns}x{rows} and {width}x{height}")
    stored = values.view(np.uint8) if values.dtype == bool else values
    resized = cv2.resize(stored, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
    return resized.view(values.dtype)


@dataclass(frozen=True)
class Labels:
    """The depth files of those frames that have one, by frame number."""

    depth: Mapping[int, Path] = field(default_factory=dict)
    unit: DepthUnit | None = None  # If the user gave one.

    def read(self, number: int) -> Truth:
        return Truth(sequence.read_depth(self.depth[number], self.unit))

    def select(self, numbers: Sequence[int]) -> "Labels":
        """Return the labels of these frames, numbered again from 0."""
        chosen = {new: self.depth[old] for new, old in enumerate(numbers) if old in self.depth}
        return replace(self, depth=chosen)

    def files(self) -> list[Path]:
        return list(self.depth.values())

    def check_unit(self) -> None:
        """Refuse depth that seems to be in another unit than it is read in."""
        sequence.check_depth_unit(self.files(), self.unit)


@dataclass(frozen=True)
class SequenceLabels(Labels):
    """A sequence folder's labels, with the masks that lie beside `depth/`."""

    folder: Path = Path()
    names: Sequence[str] = ()  # Of all the frames, by number.
    regions: Sequence[str] = ()  # The kinds of mask to read.

    @classmethod
    def find(cls, folder: Path, names: Sequence[str], options: ReaderOptions) -> "SequenceLabels":
        """Find the labels of the frames with these names. Any frame may lack one."""
        regions = [sequence.MASK, sequence.BOUNDARY, *[sequence.INSTRUMENT] * options.instruments]
        depth = _match(sequence.part(folder, sequence.DEPTH), names)
        return cls(depth, options.depth_unit, folder, names, regions)

    def read(self, number: int) -> Truth:
        depth = super().read(number).depth
        masks = {kind: self._region(kind, number, depth.shape) for kind in self._region_files}
        return Truth(depth, **masks)

    def select(self, numbers: Sequence[int]) -> "SequenceLabels":
        names = [self.names[number] for number in numbers]
        return replace(self, depth=super().select(numbers).depth, names=names)

    @cached_property
    def _region_files(self) -> dict[str, dict[int, Path]]:
        folders = {kind: sequence.part(self.folder, kind) for kind in self.regions}
        return {kind: _match(each, self.names) for kind, each in folders.items() if each.is_dir()}

    def _region(self, kind: str, number: int, shape: tuple[int, ...]) -> Array | None:
        """Read a frame's mask. Only a boundary may be missing where other frames have one."""
        path = self._region_files[kind].get(number)
        if path is None and kind == sequence.BOUNDARY:
            return None
        path = path or sequence.part(self.folder, kind) / f"{self.names[number]}.png"
        pixels = read_pixels(path)
        if pixels.shape[:2] != shape:
            raise InputError(f"{path} and its depth label differ in size")
        return as_region(pixels)


def list_labels(folder: Path) -> set[str]:
    """Return the names of a folder's files that may be labels."""
    names = os.listdir(folder) if folder.is_dir() else []  # noqa: PTH208 (paths are slow to make)
    return {name for name in names if name.lower().endswith(LABEL_SUFFIXES) and name[0] != "."}


def _match(folder: Path, names: Sequence[str]) -> dict[int, Path]:
    """Return each frame's file by number. `7` also matches `0007.PNG`, if that leaves no doubt."""
    files = list_labels(folder)
    found = [f"{name}.png" for name in names]
    if files and not files.issuperset(found):
        alike = defaultdict(list)
        for file in files:
            alike[_unpadded(file.rpartition(".")[0])].append(file)
        keys = list(map(_unpadded, names))
        frames = Counter(keys)
        for number, key in enumerate(keys):
            if found[number] not in files and frames[key] == len(alike[key]) == 1:
                found[number] = alike[key][0]
    return {number: folder / file for number, file in enumerate(found) if file in files}


def _unpadded(name: str) -> str:
    return re.sub(r"(?<![0-9.])0+(?=[0-9])", "", name)
