"""C3VD's folders as they are published (Bobrow et al., Medical Image Analysis 2023)."""

import re
from pathlib import Path

import numpy as np

from mde_core.io.depth_unit import DepthUnit
from mde_core.io.sources import sequence
from mde_core.io.sources.images import ImageSource
from mde_core.io.sources.labels import Labels
from mde_core.io.sources.source import ReaderOptions, Truth
from mde_core.utils.errors import InputError
from mde_core.utils.files.images import list_images, read_pixels
from mde_core.utils.units import MM

UNIT = DepthUnit(100 * MM / 65535)


class C3vdSource(ImageSource):
    """A folder of `N_color.png` and `N_depth.tiff`. Some pad N in the depth's names only."""

    def __init__(self, folder: Path, options: ReaderOptions) -> None:
        images = colour_images(folder)
        depths = _numbered(folder, r"_depth\.tiff?") if options.truth else {}
        labels = _C3vdLabels({index: depths[n] for index, n in enumerate(images) if n in depths})
        super().__init__(folder, [*images.values()], options, labels, sequence.camera_file(folder))


class _C3vdLabels(Labels):
    def read(self, number: int) -> Truth:
        counts = read_pixels(path := self.depth[number])
        if counts.dtype != np.uint16 or counts.ndim != 2:
            raise InputError(f"{path}: C3VD's depth is a 16-bit, single-channel TIFF")
        return Truth(UNIT.to_metres(counts))

    def check_unit(self) -> None:
        """The format fixes the unit, so there is nothing to check."""


def colour_images(folder: Path) -> dict[int, Path]:
    """Return a folder's colour images by the numbers in their names."""
    return _numbered(folder, r"_color\.png")


def _numbered(folder: Path, ending: str) -> dict[int, Path]:
    found: dict[int, Path] = {}
    for path in list_images(folder):
        name = re.fullmatch(f"([0-9]+){ending}", path.name.lower())
        if name and (twin := found.setdefault(int(name[1]), path)) != path:
            raise InputError(f"{twin} and {path.name} have the same number")
    return found
