"""Image files as a source of frames: plain ones, a sequence folder or a C3VD folder."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path

from mde_core.io.sources import c3vd, sequence
from mde_core.io.sources.frame_files import list_frames, times_in_names
from mde_core.io.sources.source import Input, InputFrame, LeftOut, Loader, ReaderOptions, Truth
from mde_core.utils.errors import InputError
from mde_core.utils.files.folders import visible_files
from mde_core.utils.files.images import read_colour

Labels = Mapping[Path, Callable[[], Truth]]  # For each image that has a truth, its reader.
NOT_PICTURES = {".txt", ".yaml", ".yml", ".json", ".csv", ".md", ".db", ".ini", ".ply"}
NAMES_SHOWN = 5


def open_folder(folder: Path, reading: ReaderOptions) -> Input:
    inner = sequence.part(folder, sequence.IMAGES)
    numbered = {} if inner.is_dir() else c3vd.colour_images(folder)
    holder = inner if inner.is_dir() else folder
    images = list(numbered.values()) or list_frames(holder)
    if not images:
        raise InputError(f"{folder} holds no images")
    stem, count = Counter(image.stem for image in images).most_common(1)[0]
    if count > 1:
        raise InputError(f"{folder} holds {count} images named {stem}, whose results would collide")
    if not numbered:
        return open_images(folder, images, reading, _strays(holder, images))
    depths = c3vd.depth_images(folder) if reading.truth else {}
    labels = {numbered[n]: partial(c3vd.read_truth, depths[n]) for n in numbered if n in depths}
    return _input(folder, images, reading, labels, [])


def open_images(
    path: Path, images: list[Path], reading: ReaderOptions, warnings: list[str] | None = None
) -> Input:
    """With their labels, if they are a sequence's."""
    folder, warnings = images[0].parent.parent, warnings or []
    if not (reading.truth and images[0].parent.name.lower() == sequence.IMAGES):
        return _input(path, images, reading, {}, warnings)
    labels = _sequence_labels(folder, images, reading)
    if sequence.part(folder, sequence.DEPTH).is_dir() and not labels:
        warnings.append(
            f"depth/ has no label that is named after an image, such as {images[0].stem}.png"
        )
    return _input(path, images, reading, labels, warnings)


def _strays(folder: Path, images: list[Path]) -> list[str]:
    """Warn of files among the frames that may be pictures too, in a form that is not read."""
    frames = set(images)
    names = [
        path.name
        for path in visible_files(folder)
        if path not in frames and path.suffix.lower() not in NOT_PICTURES and not path.is_dir()
    ]
    listing = ", ".join(names[:NAMES_SHOWN]) + ", ..." * (len(names) > NAMES_SHOWN)
    return [f"{len(names)} files are no still images, and are left out: {listing}"] * bool(names)


def _input(
    path: Path, images: list[Path], reading: ReaderOptions, labels: Labels, warnings: list[str]
) -> Input:
    calibration = reading.calibration(sequence.camera_file(path) if path.is_dir() else None)
    times = times_in_names(images) if path.is_dir() else None

    def load(number: int, image: Path) -> InputFrame | LeftOut:
        try:
            rgb = read_colour(image)
        except InputError as error:
            # The rest of the path may name a user or a patient, and reports show this.
            return LeftOut(number, image.stem, str(error).removeprefix(f"{image}: "))
        truth = labels[image]() if image in labels else None
        seconds = None if times is None else float(times[number] - times[0])
        return InputFrame(image.stem, rgb, calibration, seconds, truth=truth, number=number)

    def loaders() -> Iterator[Loader]:
        return (partial(load, *numbered) for numbered in enumerate(images))

    return Input(
        path,
        len(images),
        loaders,
        calibration is not None,
        truth_count=len(labels),
        warnings=lambda: warnings,
        times=lambda: times,
        is_stamped=times is not None,
    )


def _sequence_labels(folder: Path, images: list[Path], reading: ReaderOptions) -> Labels:
    labels = sequence.Labels(folder)
    depths = {image: path for image in images if (path := labels.find(image)).is_file()}
    # One frame may be a close-up, so its neighbours have a say too.
    judged = list(depths.values())
    if len(judged) == 1:
        judged = [path for path in visible_files(judged[0].parent) if sequence.is_label(path)]
    sequence.check_depth_unit(judged, reading.depth_unit)

    def read(image: Path) -> Truth:
        depth = sequence.read_depth(depths[image], reading.depth_unit)
        regions = (sequence.MASK, sequence.BOUNDARY)
        return Truth(depth, *(labels.region(image, kind, depth.shape) for kind in regions))

    return {image: partial(read, image) for image in depths}
