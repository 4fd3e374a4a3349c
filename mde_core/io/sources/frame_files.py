"""Which files in a folder are frames, their order, and the times that their names give."""

import re
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np

from mde_core.utils.arrays import Array
from mde_core.utils.errors import InputError
from mde_core.utils.files.images import TIFF_SUFFIXES, list_images
from mde_core.utils.files.tiff import TiffPages

LAST_NUMBER = re.compile(r"(.*?)([0-9]{1,20})(?:\.([0-9]{1,20}))?([^0-9]*)")
EPOCH_DIGITS = {13: 1e3, 16: 1e6, 19: 1e9}  # Milliseconds to nanoseconds since 1970.


def list_frames(folder: Path) -> list[Path]:
    """Return a folder's still images by the times in their names, or else in natural order."""
    images = [path for path in list_images(folder) if not is_stack(path)]
    times = times_in_names(images)
    return images if times is None else [images[index] for index in np.argsort(times)]


def is_stack(path: Path) -> bool:
    """Whether it is a TIFF with several pages, which is a video."""
    if path.suffix.lower() not in TIFF_SUFFIXES or not path.is_file():
        return False
    with suppress(OSError, InputError), path.open("rb") as file:
        return len(list(islice(TiffPages(file), 2))) > 1
    return False


def times_in_names(images: list[Path]) -> Array | None:
    """Return seconds, if the names differ only in a decimal number or in a time since 1970."""
    names = [name for path in images if (name := LAST_NUMBER.fullmatch(path.stem))]
    if len(names) < len(images) or len({(name[1], name[4]) for name in names}) != 1:
        return None
    wholes, fractions = [name[2] for name in names], [name[3] or "" for name in names]
    if not any(fractions):
        is_epoch = all(len(each) == len(wholes[0]) and each[0] in "12" for each in wholes)
        scale = EPOCH_DIGITS.get(len(wholes[0])) if is_epoch else None
        return np.array([int(each) / scale for each in wholes]) if scale else None
    # As in f"{stamp.sec}.{stamp.nanosec}", where 33 ms lacks its leading zero.
    if max(map(len, fractions)) == 9 and not any(re.match("0.", each) for each in fractions):
        is_unpadded = all(len(each) > 5 or each == "0" for each in fractions)
        fractions = [each.zfill(9) if is_unpadded else each for each in fractions]
    times = np.array([float(f"{a}.{b}") for a, b in zip(wholes, fractions, strict=True)])
    # With both 1.1 and 1.10, the second part is a counter.
    return times if len(np.unique(times)) == len(times) else None
