"""Opens any kind of INPUT: images, a sequence, a C3VD folder, a video or a bag."""

from dataclasses import replace
from pathlib import Path

from mde_core.io.bag.files import BagFiles
from mde_core.io.sources.discovery import Recording, find_all, find_one, path_of
from mde_core.io.sources.frame_files import is_stack
from mde_core.io.sources.images import open_folder, open_images
from mde_core.io.sources.source import Input, ReaderOptions
from mde_core.io.sources.video import open_stack, open_video
from mde_core.utils.errors import InputError
from mde_core.utils.files.images import IMAGE_SUFFIXES


def open_input(path: Path, reading: ReaderOptions | None = None) -> Input:
    return _open(find_one(path), reading or ReaderOptions())


def open_inputs(paths: list[Path], reading: ReaderOptions) -> list[Input]:
    found = find_all(paths)
    if len(found) > 1 and reading.poses and Path(reading.poses).is_file():
        raise InputError(
            f"{reading.poses} cannot hold the poses of {len(found)} inputs; give --poses a topic, "
            "or the name of a file that each input's folder has"
        )
    return [_open(each, reading) for each in found]


def _open(path: Recording, reading: ReaderOptions) -> Input:
    file = reading.pose_file(path_of(path))
    if reading.poses and not file and not isinstance(path, BagFiles):
        raise InputError(f"{reading.poses}: no such pose file")
    source = _open_frames(path, replace(reading, poses=None) if file else reading)
    if file:
        source.track_with(file, reading)
    return source


def _open_frames(path: Recording, reading: ReaderOptions) -> Input:
    if isinstance(path, BagFiles):
        # Its libraries take a tenth of a second to import.
        from mde_core.io.sources.bag import open_bag

        return open_bag(path, reading)
    if reading.recorded:
        raise InputError(f"{path} is not a bag, so it holds no recorded depth")
    if path.is_dir():
        return open_folder(path, reading)
    if is_stack(path):
        return open_stack(path, reading)
    if path.suffix.lower() in IMAGE_SUFFIXES:
        return open_images(path, [path], reading)
    if path.suffix.lower() == ".bag":
        raise InputError(f"{path} is a ROS 1 bag; make a ROS 2 bag of it with rosbags-convert")
    return open_video(path, reading)
