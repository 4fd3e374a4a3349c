"""Chooses the frame source for a path: images, a sequence, a C3VD folder, a video or a bag."""

from dataclasses import replace
from pathlib import Path

from mde_core.io.bag.files import BagFiles
from mde_core.io.sources import c3vd, sequence
from mde_core.io.sources.discovery import Recording, find_all, find_one, path_of
from mde_core.io.sources.frame_files import is_stack
from mde_core.io.sources.images import ImageFolderSource, ImageSource
from mde_core.io.sources.seekable import SeekableSource
from mde_core.io.sources.source import FrameSource, ReaderOptions
from mde_core.io.sources.video import TiffStackSource, VideoSource
from mde_core.utils.errors import InputError
from mde_core.utils.files.images import IMAGE_SUFFIXES


def open_input(path: Path, options: ReaderOptions | None = None) -> FrameSource:
    """Open the one recording that a path stands for."""
    return _open(find_one(path), options or ReaderOptions())


def open_inputs(paths: list[Path], options: ReaderOptions) -> list[FrameSource]:
    """Open every recording at or below the paths."""
    found = find_all(paths)
    if len(found) > 1 and options.poses and Path(options.poses).is_file():
        raise InputError(
            f"{options.poses} cannot hold the poses of {len(found)} inputs; give --poses a topic, "
            "or the name of a file that each input's folder has"
        )
    return [_open(each, options) for each in found]


def open_sequences(root: Path, truth: bool) -> list[SeekableSource]:
    """Open the sequence folders at or below `root`, as training reads them.

    Their calibrations and their labels' unit are left for the caller to check.
    """
    if not (folders := sequence.find_sequences(root)):
        makers = "render and translate apply" if truth else "extract and render"
        raise InputError(
            f"{root}: no sequence folder (one with images/ or {sequence.VIDEO}) at or below it; "
            f"mde {makers} make them"
        )
    options = ReaderOptions(truth=truth, instruments=truth)
    sources = [open_folder(folder.resolve(), options) for folder in folders]
    for source in sources:
        if truth and not source.truth_count:
            raise InputError(f"{source.path} has no label in depth/ that is named after a frame")
    return sources


def open_folder(folder: Path, options: ReaderOptions | None = None) -> SeekableSource:
    """Open a folder that is known to hold one recording's frames."""
    options = options or ReaderOptions()
    if sequence.has_video(folder):
        return VideoSource(folder, options)
    if not sequence.is_sequence(folder) and c3vd.colour_images(folder):
        return c3vd.C3vdSource(folder, options)
    return ImageFolderSource(folder, options)


def _open(recording: Recording, options: ReaderOptions) -> FrameSource:
    file = options.pose_file(path_of(recording))
    if options.pose_frame and (file or not isinstance(recording, BagFiles)):
        raise InputError(
            f"--pose-frame takes the poses from a bag's TF, and {file or recording} is no bag"
        )
    if options.poses and not file and not isinstance(recording, BagFiles):
        raise InputError(f"{options.poses}: no such pose file")
    source = _open_frames(recording, replace(options, poses=None) if file else options)
    if isinstance(source, SeekableSource):
        _ = source.calibration  # A faulty file is refused now, and not at the first frame.
        if source.path.is_dir():
            source.labels.check_unit()
    if file:
        source.track_with(file, options)
    return source


def _open_frames(path: Recording, options: ReaderOptions) -> FrameSource:
    if isinstance(path, BagFiles):
        # Its libraries take a tenth of a second to import.
        from mde_core.io.sources.bag import BagSource

        return BagSource(path, options)
    if options.recorded:
        raise InputError(f"{path} is not a bag, so it holds no recorded depth")
    if path.is_dir():
        return open_folder(path, options)
    if is_stack(path):
        return TiffStackSource(path, options)
    if path.suffix.lower() in IMAGE_SUFFIXES:
        return ImageSource.of_file(path, options)
    if path.suffix.lower() == ".bag":
        raise InputError(f"{path} is a ROS 1 bag; make a ROS 2 bag of it with rosbags-convert")
    return VideoSource(path, options)
