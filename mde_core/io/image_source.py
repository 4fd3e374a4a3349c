"""Image files as a source of frames: plain ones, a sequence folder or a C3VD folder."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path

from mde_core.errors import InputError
from mde_core.io import c3vd, sequence
from mde_core.io.images import list_images, read_rgb
from mde_core.io.source import Input, InputFrame, Loader, Reading, Truth

Labels = Mapping[Path, Callable[[], Truth]]  # For each image that has a truth, its reader.


def open_folder(folder: Path, reading: Reading) -> Input:
    if (folder / sequence.IMAGES).is_dir():
        images = list_images(folder / sequence.IMAGES)
        labels = _sequence_labels(folder, images) if reading.truth else {}
    elif numbered := c3vd.colour_images(folder):
        images, depths = list(numbered.values()), c3vd.depth_images(folder) if reading.truth else {}
        labels = {numbered[n]: partial(c3vd.read_truth, depths[n]) for n in numbered if n in depths}
    else:
        images, labels = list_images(folder), {}
    if not images:
        raise InputError(f"{folder} holds no images")
    stem, count = Counter(image.stem for image in images).most_common(1)[0]
    if count > 1:
        raise InputError(f"{folder} holds {count} images named {stem}, whose results would collide")
    return open_images(folder, images, reading, labels)


def open_images(
    path: Path, images: list[Path], reading: Reading, labels: Labels | None = None
) -> Input:
    calibration = reading.calibration(sequence.camera_file(path) if path.is_dir() else None)
    readers = labels or {}

    def load(image: Path) -> InputFrame:
        truth = readers[image]() if image in readers else None
        return InputFrame(image.stem, read_rgb(image), calibration, truth=truth)

    def loaders() -> Iterator[Loader]:
        return (partial(load, image) for image in images)

    return Input(path, len(images), loaders, calibration is not None, truth_count=len(readers))


def _sequence_labels(folder: Path, images: list[Path]) -> Labels:
    labels = sequence.Labels(folder)
    depths = {image: path for image in images if (path := labels.find(image)).is_file()}
    if not depths and (folder / sequence.DEPTH).is_dir() and list_images(folder / sequence.DEPTH):
        raise InputError(
            f"{folder / sequence.DEPTH} holds no PNG that is named after an image, such as "
            f"{images[0].stem}.png"
        )
    sequence.check_depth_unit(depths.values())

    def read(image: Path) -> Truth:
        depth = sequence.read_depth(depths[image])
        regions = (sequence.MASK, sequence.BOUNDARY)
        return Truth(depth, *(labels.region(image, kind, depth.shape) for kind in regions))

    return {image: partial(read, image) for image in depths}
