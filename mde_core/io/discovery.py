"""Which recordings a path stands for."""

from pathlib import Path

from mde_core.errors import InputError
from mde_core.files.folders import visible_files
from mde_core.files.images import list_images
from mde_core.io import c3vd, sequence
from mde_core.io.bag.files import METADATA, BagFiles, find_bags

VIDEO_SUFFIXES = {".mp4", ".avi", ".mov", ".mkv", ".m4v", ".mpg", ".mpeg", ".webm", ".wmv", ".mts"}
# What `mde predict` leaves in its folder.
RECORD, PREVIEW_VIDEO, BAG_FILE = "predict.json", "preview.mp4", "depth_0.mcap"
Recording = Path | BagFiles


def find_one(path: Path) -> Recording:
    if path.is_dir() and _has_images(path) and not _is_bag(path):
        return path
    found = find_all([path])
    if len(found) > 1 or not (isinstance(found[0], BagFiles) or found[0] == path):
        names = ", ".join(str(path_of(each)) for each in found[:5])
        raise InputError(f"{path} holds no images of its own; name one of: {names}")
    return found[0]


def find_all(paths: list[Path]) -> list[Recording]:
    """A folder stands for all the sequences, bags and videos below it. None counts twice."""
    found = {_files_of(each): each for path in paths for each in _at(path)}
    splits = [files for files in found if len(files) > 1]
    return [each for files, each in found.items() if not any(files < other for other in splits)]


def path_of(recording: Recording) -> Path:
    return recording if isinstance(recording, Path) else recording.path


def _at(path: Path) -> list[Recording]:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if not path.is_dir():
        return [*find_bags(path)] or [path]
    found = _below(path)
    # A photograph does not hide the bags beside it, nor a video the frames that were cut from it.
    if _has_images(path) and all(isinstance(each, Path) and each.is_file() for each in found):
        return [path]
    if found := found or [*find_bags(path)]:
        return found
    raise InputError(f"{path} holds no images, videos or bags")


def _below(folder: Path) -> list[Recording]:
    is_sequence = (folder / sequence.IMAGES).is_dir()
    is_described = (folder / sequence.DEPTH).is_dir() or sequence.camera_file(folder)
    if (is_sequence and is_described) or c3vd.colour_images(folder):
        return [folder]
    found: list[Recording] = [*find_bags(folder)]
    for child in () if _is_bag(folder) else visible_files(folder):
        if child.is_dir():
            found += _below(child)
        elif child.suffix.lower() in VIDEO_SUFFIXES and not is_sequence:
            found.append(child)
    if (folder / RECORD).is_file():
        results = {(folder / name).resolve() for name in (PREVIEW_VIDEO, BAG_FILE)}
        found = [each for each in found if not _files_of(each) <= results]
    return found or [folder] * is_sequence


def _has_images(folder: Path) -> bool:
    return (folder / sequence.IMAGES).is_dir() or bool(list_images(folder))


def _is_bag(folder: Path) -> bool:
    return (folder / METADATA).is_file() and bool(find_bags(folder))


def _files_of(recording: Recording) -> frozenset[Path]:
    parts = [[recording]] if isinstance(recording, Path) else recording.parts
    return frozenset(path.resolve() for copies in parts for path in copies)
