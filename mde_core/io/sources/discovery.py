"""Which recordings a path stands for, and what is left out."""

from collections.abc import Iterator
from pathlib import Path

from mde_core.io.bag.files import METADATA, BagFiles, find_bags
from mde_core.io.depth_unit import UNIT_FILE
from mde_core.io.sources import c3vd, sequence
from mde_core.io.sources.frame_files import is_stack, list_frames
from mde_core.utils.errors import InputError
from mde_core.utils.files.folders import visible_files

VIDEO_SUFFIXES = {
    *(".mp4", ".m4v", ".mov", ".3gp", ".avi", ".mkv", ".webm", ".wmv", ".asf", ".flv", ".ogv"),
    *(".ts", ".mts", ".m2ts", ".m2t", ".mpg", ".mpeg", ".m2v", ".vob", ".mxf", ".dv", ".nut"),
    *(".h264", ".264", ".h265", ".hevc", ".mjpeg", ".mjpg", ".y4m"),
}
# What `mde predict` leaves in its folder.
RECORD, PREVIEW_VIDEO, BAG_FILE = "predict.json", "preview.mp4", "depth_0.mcap"
Recording = Path | BagFiles


def find_one(path: Path) -> Recording:
    """Return the one recording that a path stands for, or refuse it with the choices."""
    if path.is_dir() and _has_frames(path) and not _is_bag(path):
        return path
    found = find_all([path])
    if len(found) > 1 or not (isinstance(found[0], BagFiles) or found[0] == path):
        names = ", ".join(str(path_of(each)) for each in found[:5])
        raise InputError(f"{path} holds no images of its own; name one of: {names}")
    return found[0]


def find_all(paths: list[Path]) -> list[Recording]:
    """Return all the sequences, bags and videos at or below the paths, each of them once."""
    found = {_files_of(each): each for path in paths for each in _at(path)}
    splits = [files for files in found if len(files) > 1]
    return [each for files, each in found.items() if not any(files < other for other in splits)]


def find_left_out(paths: list[Path]) -> list[Path]:
    """Return what lies below the paths and belongs to no recording. A folder stands for its files.

    An input names by itself the files that lie among its frames.
    """
    found = find_all(paths)
    used = {file for each in found for file in _files_of(each)}
    holders = {parent for each in found for parent in path_of(each).resolve().parents}
    holders |= {path_of(each).resolve() for each in found}
    companions = {METADATA, UNIT_FILE, *sequence.CAMERA_NAMES, sequence.POSES, sequence.SURFACE}
    companions |= {sequence.CT, sequence.ROOM_POSES, sequence.AIRWAYS}

    def below(folder: Path, seen: set[Path]) -> Iterator[Path]:
        is_input, inner = folder.resolve() in used, sequence.subfolders(folder, seen)
        is_sequence = is_input and (sequence.is_sequence(folder) or sequence.has_video(folder))
        for child in visible_files(folder):
            name = child.name.lower()
            if name in companions or (is_sequence and name in sequence.PARTS):
                continue
            if is_input and child.name == sequence.VIDEO and sequence.has_video(folder):
                continue
            if child in inner and child.resolve() in holders:
                yield from below(child, seen)
            elif child.is_dir():
                yield from [child] * (child.resolve() not in used)
            elif (is_sequence or not is_input) and not (child.exists() and child.resolve() in used):
                yield child

    return [each for path in paths if path.is_dir() for each in below(path, set())]


def path_of(recording: Recording) -> Path:
    return recording if isinstance(recording, Path) else recording.path


def _at(path: Path) -> list[Recording]:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if not path.is_dir():
        return [*find_bags(path)] or [path]
    found = _below(path, set())
    # A photograph does not hide the bags beside it, nor a video the frames that were cut from it.
    if _has_frames(path) and all(isinstance(each, Path) and each.is_file() for each in found):
        return [path]
    if found := found or [*find_bags(path)]:
        return found
    raise InputError(f"{path} holds no images, videos or bags")


def _below(folder: Path, seen: set[Path]) -> list[Recording]:
    is_sequence = sequence.is_sequence(folder)
    is_described = sequence.part(folder, sequence.DEPTH).is_dir() or sequence.camera_file(folder)
    if (is_sequence and is_described) or c3vd.colour_images(folder):
        return [folder]
    found: list[Recording] = [*find_bags(folder)]
    inner = sequence.subfolders(folder, seen)
    for child in () if _is_bag(folder) else visible_files(folder):
        if child in inner:
            found += _below(child, seen)
        elif not is_sequence and _is_video(child):
            found.append(child)
    if (folder / RECORD).is_file():
        results = {(folder / name).resolve() for name in (PREVIEW_VIDEO, BAG_FILE)}
        found = [each for each in found if not _files_of(each) <= results]
    videos = [each for each in found if isinstance(each, Path) and each.is_file()]
    own = [video for video in videos if video.parent == folder]
    # Only where there is no other video do the folder's calibration and poses belong to this one.
    if own == [folder / sequence.VIDEO] and sequence.has_video(folder):
        found[found.index(own[0])] = folder
    return found or [folder] * is_sequence


def _is_video(path: Path) -> bool:
    return (path.suffix.lower() in VIDEO_SUFFIXES and path.is_file()) or is_stack(path)


def _has_frames(folder: Path) -> bool:
    return sequence.is_sequence(folder) or bool(list_frames(folder))


def _is_bag(folder: Path) -> bool:
    return (folder / METADATA).is_file() and bool(find_bags(folder))


def _files_of(recording: Recording) -> frozenset[Path]:
    parts = [[recording]] if isinstance(recording, Path) else recording.parts
    return frozenset(path.resolve() for copies in parts for path in copies)
