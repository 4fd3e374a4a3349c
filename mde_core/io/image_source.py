"""Image files as a source of frames: plain ones, a sequence folder or a C3VD folder."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path

from mde_core.errors import InputError
from mde_core.files.images import list_images, read_rgb
from mde_core.io import c3vd, sequence
from mde_core.io.source import Input, InputFrame, Loader, Reading, Truth

Labels = Mapping[Path, Callable[[], Truth]]  # For each image that has a truth, its reader.


def open_folder(folder: Path, reading: Reading) -> Input:
    inner = folder / sequence.IMAGES
    numbered = {} if inner.is_dir() else c3vd.colour_images(folder)
    images = list(numbered.values()) or list_images(inner if inner.is_dir() else folder)
    if not images:
        raise InputError(f"{folder} holds no images")
    stem, count = Counter(image.stem for image in images).most_common(1)[0]
    if count > 1:
        raise InputError(f"{folder} holds {count} images named {stem}, whose results would collide")
    if not numbered:
        return open_images(folder, images, reading)
    depths = c3vd.depth_images(folder) if reading.truth else {}
    labels = {numbered[n]: partial(c3vd.read_truth, depths[n]) for n in numbered if n in depths}
    return _input(folder, images, reading, labels)


def open_images(path: Path, images: list[Path], reading: Reading) -> Input:
    """With their labels, if they are a sequence's."""
    folder = images[0].parent.parent
    if not (reading.truth and images[0].parent.name == sequence.IMAGES):
        return _input(path, images, reading, {})
    source = _input(path, images, reading, _sequence_labels(folder, images))
    if (folder / sequence.DEPTH).is_dir() and not source.truth_count:
        warning = f"depth/ has no label that is named after an image, such as {images[0].stem}.png"
        source.warnings = lambda: [warning]
    return source


def _input(path: Path, images: list[Path], reading: Reading, labels: Labels) -> Input:
    calibration = reading.calibration(sequence.camera_file(path) if path.is_dir() else None)

    def load(image: Path) -> InputFrame:
        truth = labels[image]() if image in labels else None
        return InputFrame(image.stem, read_rgb(image), calibration, truth=truth)

    def loaders() -> Iterator[Loader]:
        return (partial(load, image) for image in images)

    return Input(path, len(images), loaders, calibration is not None, truth_count=len(labels))


def _sequence_labels(folder: Path, images: list[Path]) -> Labels:
    labels = sequence.Labels(folder)
    depths = {image: path for image in images if (path := labels.find(image)).is_file()}
    sequence.check_depth_unit(depths.values())

    def read(image: Path) -> Truth:
        depth = sequence.read_depth(depths[image])
        regions = (sequence.MASK, sequence.BOUNDARY)
        return Truth(depth, *(labels.region(image, kind, depth.shape) for kind in regions))

    return {image: partial(read, image) for image in depths}
