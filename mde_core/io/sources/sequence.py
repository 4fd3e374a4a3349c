"""The sequence folder: `images/` or `video.mp4`, `depth/` and more (docs/formats.md)."""

import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mde_core.io.depth_unit import DepthStatistics, DepthUnit, stated_unit, unit_file
from mde_core.io.sources.frame_files import list_frames
from mde_core.utils.arrays import Array
from mde_core.utils.errors import InputError
from mde_core.utils.files.folders import visible_files
from mde_core.utils.files.images import read_pixels, write_image
from mde_core.utils.units import MM

IMAGES, DEPTH, BOUNDARY, MASK, OVERLAY = "images", "depth", "boundary", "mask", "overlay"
INSTRUMENT = "instrument"
PARTS = (IMAGES, DEPTH, BOUNDARY, MASK, OVERLAY, INSTRUMENT)
CAMERA, POSES, SURFACE = "camera.yaml", "poses.txt", "surface.ply"
VIDEO = "video.mp4"
CT, ROOM_POSES, AIRWAYS = "ct.nii.gz", "room_poses.txt", "airways.csv"  # In an examination.
CAMERA_NAMES = (CAMERA, "camera.yml")
DEPTH_UNIT = 0.01 * MM
ARRAY_SUFFIXES = (".npy", ".npz")  # The paper's labels, in millimetres.
LABELS_CHECKED = 24


def part(folder: Path, name: str) -> Path:
    """Return a sequence's folder such as `images`, in whichever case its name is spelt."""
    if (folder / name).is_dir() or not folder.is_dir():
        return folder / name
    spelt = (path for path in folder.iterdir() if path.name.lower() == name and path.is_dir())
    return min(spelt, default=folder / name)


def is_sequence(folder: Path) -> bool:
    """Whether a folder is certainly one recording: it has `images/`, or a video with labels."""
    if part(folder, IMAGES).is_dir():
        return True
    return (folder / VIDEO).is_file() and part(folder, DEPTH).is_dir()


def has_video(folder: Path) -> bool:
    """Whether a folder's frames are those of its `video.mp4`.

    Images that were cut from the video come first, but a photograph beside labels does not.
    """
    if not (folder / VIDEO).is_file() or part(folder, IMAGES).is_dir():
        return False
    return part(folder, DEPTH).is_dir() or not list_frames(folder)


def subfolders(folder: Path, seen: set[Path]) -> set[Path]:
    """Return the subfolders that a search should enter, and add their real paths to `seen`.

    A link back to a parent, or to a folder that the search knows already, would never end.
    """
    seen.update([folder.resolve(), *folder.resolve().parents])
    found = set()
    for child in sorted(filter(Path.is_dir, visible_files(folder)), key=Path.is_symlink):
        if not (child.is_symlink() and child.resolve() in seen):
            seen.add(child.resolve())
            found.add(child)
    return found


def find_sequences(root: Path) -> list[Path]:
    """Return the sequence folders at or below `root`."""
    seen: set[Path] = set()

    def below(folder: Path) -> list[Path]:
        if is_sequence(folder):
            return [folder]
        found = [each for child in sorted(subfolders(folder, seen)) for each in below(child)]
        return found or [folder] * has_video(folder)

    return below(root) if root.is_dir() else []


def label_path(image: Path, kind: str = DEPTH) -> Path:
    """Return where a label of a sequence's image is written."""
    return image.parent.parent / kind / f"{image.stem}.png"


def camera_file(folder: Path) -> Path | None:
    """Return the folder's own calibration, however its name is spelt."""
    if (folder / CAMERA).is_file():
        return folder / CAMERA
    spelt = [path for path in folder.iterdir() if path.name.lower() in CAMERA_NAMES]
    return min(spelt, default=None)


def label_unit_file(label: Path) -> Path | None:
    """Return the file that states a label's unit, in its folder or in the sequence's."""
    return unit_file(label.parent, label.parent.parent)


def read_depth(path: Path, given: DepthUnit | None = None) -> Array:
    """Read a depth label as H x W float32 metres, with NaN where it is unknown."""
    unit = stated_unit(label_unit_file(path), given)
    if path.suffix.lower() in ARRAY_SUFFIXES:
        depth = (unit or DepthUnit(MM)).to_metres(_read_array(path))
        return np.where(np.isfinite(depth), depth, np.nan)
    counts = read_pixels(path)
    if counts.dtype != np.uint16 or counts.ndim != 2:
        raise InputError(f"{path}: a depth label must be a 16-bit, single-channel PNG or TIFF")
    return (unit or DepthUnit(DEPTH_UNIT)).to_metres(counts)


def _read_array(path: Path) -> Array:
    try:
        with path.open("rb") as file:
            stored = np.load(file)
            values = np.squeeze(stored if isinstance(stored, np.ndarray) else stored["depth"])
        values = values.astype(np.float32)
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: not an array, or an .npz with the key `depth`") from error
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    if values.ndim != 2:
        raise InputError(f"{path}: a depth label has two axes, not {values.ndim}")
    return values


def check_depth_unit(labels: Sequence[Path], given: DepthUnit | None = None) -> None:
    """Refuse a sequence whose labels seem to be in another unit, unless the user states one."""
    if not labels or stated_unit(label_unit_file(labels[0]), given):
        return
    statistics = DepthStatistics()
    for label in labels[:: -(-len(labels) // LABELS_CHECKED)]:
        statistics.add(read_depth(label))
    is_array = labels[0].suffix.lower() in ARRAY_SUFFIXES
    statistics.check(labels[0].parent, "millimetres" if is_array else "counts of 0.01 mm")


def write_depth(path: Path, depth: Array) -> None:
    """Store metres. What the format cannot hold becomes unknown, never a nearer wall."""
    counts = np.rint(depth / DEPTH_UNIT)
    write_image(path, np.where((counts > 0) & (counts < 65535), counts, 0).astype(np.uint16))
