"""A clip: the files of one sequence, from a sequence folder or from a split file."""

from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from mde_core.geometry.camera import Camera
from mde_core.io.sources import sequence
from mde_core.io.sources.factory import open_sequences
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
        labels = None
        return cls(folder, images, labels, sequence.camera_file(folder))

    def camera(self) -> Camera | None:
        return Camera.from_yaml(self.camera_file) if self.camera_file else None

    def read(self, index: int) -> tuple[Array, Array | None]:
        """A frame, and its depth if the clip has labels."""
        rgb = read_colour(self.images[index])
        if rgb.itemsize > 1:
            rgb = copy(self._bit_depth).to_8_bit(rgb)
        return rgb, None

    @cached_property
    def _bit_depth(self) -> BitDepth:
        """It comes from a fixed sample, so that a frame reads the same in any order."""
        bit_depth = BitDepth()
        for image in self.images[:: -(-len(self.images) // FRAMES_FOR_BIT_DEPTH)]:
            with suppress(InputError):
                bit_depth.to_8_bit(read_colour(image))
        return bit_depth


def find_clips(root: Path, labelled: bool) -> list[Clip]:
    """The sequence folders at or below `root`."""
    if labelled:
        return open_sequences(root, True)  # type: ignore[return-value]
    if not (folders := sequence.find_sequences(root)):
        makers = "render and translate apply" if labelled else "extract and render"
        raise InputError(
            f"{root}: no sequence folder (one with images/) at or below it; mde {makers} make them"
        )
    return [Clip.from_folder(folder.resolve(), labelled) for folder in folders]
