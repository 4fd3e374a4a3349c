"""A clip: the files of one sequence, from a sequence folder or from a split file."""

from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2

from mde_core.geometry.camera import Camera
from mde_core.io.sources import sequence
from mde_core.io.sources.frame_files import list_frames
from mde_core.utils.arrays import Array
from mde_core.utils.errors import InputError
from mde_core.utils.files.bit_depth import BitDepth
from mde_core.utils.files.images import read_colour

FRAMES_FOR_BIT_DEPTH = 8


@dataclass(frozen=True)
class Clip:
    folder: Path  # Two clips with the same folder show the same patient.
    images: list[Path]
    labels: list[Path] | None = None
    camera_file: Path | None = None

    @classmethod
    def from_folder(cls, folder: Path, labelled: bool) -> "Clip":
        images = list_frames(sequence.part(folder, sequence.IMAGES))
        if not images:
            raise InputError(f"{folder / sequence.IMAGES} holds no images")
        labels = list(map(sequence.Labels(folder).find, images)) if labelled else None
        return cls(folder, images, labels, sequence.camera_file(folder))

    def camera(self) -> Camera | None:
        return Camera.from_yaml(self.camera_file) if self.camera_file else None

    def read(self, index: int) -> tuple[Array, Array | None]:
        """A frame, and its depth if the clip has labels."""
        rgb = read_colour(self.images[index])
        if rgb.itemsize > 1:
            rgb = copy(self._bit_depth).to_8_bit(rgb)
        if self.labels is None:
            return rgb, None
        label = self.labels[index]
        depth = sequence.read_depth(label)
        (height, width), (rows, columns) = rgb.shape[:2], depth.shape
        if (height, width) == (rows, columns):
            return rgb, depth
        # The paper's translated frames are smaller than their labels.
        if label.suffix.lower() in sequence.ARRAY_SUFFIXES and height * columns == width * rows:
            return cv2.resize(rgb, (columns, rows), interpolation=cv2.INTER_AREA), depth
        raise InputError(
            f"{self.images[index]} is {width}x{height}, but {label} is {columns}x{rows}"
        )

    def region(self, index: int, kind: str, shape: tuple[int, ...]) -> Array | None:
        return self._finder.region(self.images[index], kind, shape)

    @cached_property
    def _bit_depth(self) -> BitDepth:
        """It comes from a fixed sample, so that a frame reads the same in any order."""
        bit_depth = BitDepth()
        for image in self.images[:: -(-len(self.images) // FRAMES_FOR_BIT_DEPTH)]:
            with suppress(InputError):
                bit_depth.to_8_bit(read_colour(image))
        return bit_depth

    @cached_property
    def _finder(self) -> sequence.Labels:
        return sequence.Labels(self.folder)


def find_clips(root: Path, labelled: bool) -> list[Clip]:
    """The sequence folders at or below `root`."""
    if not (folders := sequence.find_sequences(root)):
        makers = "render and translate apply" if labelled else "extract and render"
        raise InputError(
            f"{root}: no sequence folder (one with images/) at or below it; mde {makers} make them"
        )
    return [Clip.from_folder(folder.resolve(), labelled) for folder in folders]
