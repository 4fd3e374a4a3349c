"""Works out what kind of INPUT a path is: images, a sequence, a C3VD folder, a video or a bag."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from mde_core.errors import InputError
from mde_core.io import c3vd, sequence
from mde_core.io.bag.files import METADATA, BagFiles, find_bags
from mde_core.io.files import visible_files
from mde_core.io.image_source import open_folder, open_images
from mde_core.io.images import IMAGE_SUFFIXES, list_images
from mde_core.io.source import Input, InputFrame, Loader, Reading
from mde_core.io.video import VideoReader

VIDEO_SUFFIXES = {".mp4", ".avi", ".mov", ".mkv", ".m4v", ".mpg", ".mpeg", ".webm", ".wmv", ".mts"}


def open_input(path: Path, reading: Reading | None = None) -> Input:
    found = _find(path)
    if found != [path] and not (len(found) == 1 and isinstance(found[0], BagFiles)):
        names = [str(each if isinstance(each, Path) else each.path) for each in found[:5]]
        raise InputError(f"{path} holds no images of its own; name one of: {', '.join(names)}")
    return _open(found[0], reading or Reading())


def open_inputs(paths: list[Path], reading: Reading) -> list[Input]:
    """A folder of sequences, bags or videos stands for all of them."""
    found = {
        (each if isinstance(each, Path) else each.parts[0][0]).resolve(): each
        for path in paths
        for each in _find(path)
    }
    return [_open(each, reading) for each in found.values()]


def _find(path: Path) -> list[Path | BagFiles]:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if not path.is_dir():
        return [*find_bags(path)] or [path]
    if list_images(path) and not _is_bag(path):
        return [path]
    if found := _recordings(path):
        return found
    raise InputError(f"{path} holds no images, videos or bags")


def _is_bag(folder: Path) -> bool:
    return (folder / METADATA).is_file() and bool(find_bags(folder))


def _recordings(folder: Path) -> list[Path | BagFiles]:
    if (folder / sequence.IMAGES).is_dir() or c3vd.colour_images(folder):
        return [folder]
    found: list[Path | BagFiles] = [*find_bags(folder)]
    for child in () if _is_bag(folder) else visible_files(folder):
        if child.is_dir():
            found += _recordings(child)
        elif child.suffix.lower() in VIDEO_SUFFIXES:
            found.append(child)
    return found


def _open(path: Path | BagFiles, reading: Reading) -> Input:
    if isinstance(path, BagFiles):
        # Its libraries take a tenth of a second to import.
        from mde_core.io.bag.source import open_bag

        return open_bag(path, reading)
    if reading.recorded:
        raise InputError(f"{path} is not a bag, so it holds no recorded depth")
    if path.is_dir():
        return open_folder(path, reading)
    if path.suffix.lower() in IMAGE_SUFFIXES:
        return open_images(path, [path], reading)
    if path.suffix.lower() == ".bag":
        raise InputError(f"{path} is a ROS 1 bag; make a ROS 2 bag of it with rosbags-convert")
    return _open_video(path, reading)


def _open_video(path: Path, reading: Reading) -> Input:
    video = VideoReader(path)
    calibration = reading.calibration(pixel_aspect=video.pixel_aspect)

    def loaders() -> Iterator[Loader]:
        for index, (seconds, rgb) in enumerate(video):
            yield partial(InputFrame, f"{index:06d}", rgb, calibration, seconds)

    return Input(path, video.count, loaders, calibration is not None, video.frame_rate)
