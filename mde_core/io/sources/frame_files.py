"""Which files in a folder are frames, their order, and the times that their names give."""

import re
from collections import defaultdict
from contextlib import suppress
from decimal import Decimal
from itertools import islice, zip_longest
from pathlib import Path

import numpy as np

from mde_core.utils.arrays import Array
from mde_core.utils.errors import InputError
from mde_core.utils.files.images import TIFF_SUFFIXES, list_images
from mde_core.utils.files.tiff import TiffPages

# Of several parts, as in `case1.100.033`, only the last two can make a decimal number.
NUMBER = re.compile(r"([0-9]+(?:[.,][0-9]+(?![.,]?[0-9])|\.$)?)")
EPOCH_DIGITS = {13: 1e3, 16: 1e6, 19: 1e9}  # Milliseconds to nanoseconds since 1970.


def list_frames(folder: Path) -> list[Path]:
    """Return a folder's still images in natural order, in which 100.033 precedes 100.1."""
    images = [path for path in list_images(folder) if not is_stack(path)]
    keys = {}
    for texts, (paths, columns) in _families(images).items():
        for path, *values in zip(paths, *(_values(each)[0] for each in columns), strict=True):
            keys[path] = list(zip_longest(texts, values, fillvalue=-1))
    return sorted(images, key=keys.__getitem__)


def is_stack(path: Path) -> bool:
    """Whether it is a TIFF with several pages, which is a video."""
    if path.suffix.lower() not in TIFF_SUFFIXES or not path.is_file():
        return False
    with suppress(OSError, InputError), path.open("rb") as file:
        return len(list(islice(TiffPages(file), 2))) > 1
    return False


def times_in_names(images: list[Path]) -> Array | None:
    """Return seconds, if the names differ only in a decimal number or in a time since 1970."""
    if len(families := _families(images)) != 1:
        return None
    ((texts, (_, columns)),) = families.items()
    varying = [place for place, column in enumerate(columns) if len(set(column)) > 1]
    if len(varying) > 1 or not columns:
        return None
    place = varying[0] if varying else len(columns) - 1
    values, is_decimal = _values(columns[place])
    if is_decimal:
        scale = 1e3 if texts[place + 1].lstrip("_ ").startswith("ms") else 1.0
    elif all(each.isdecimal() and each[0] in "12" for each in columns[place]):
        scale = EPOCH_DIGITS.get(len(columns[place][0]), 0.0)
    else:
        return None
    times = np.array(values, float)
    return times / scale if scale and len(np.unique(times)) == len(times) else None


def _families(
    images: list[Path],
) -> dict[tuple[str, ...], tuple[list[Path], list[tuple[str, ...]]]]:
    """Group the images by the text around their numbers, and give each number's column."""
    rows = defaultdict(list)
    for path in images:
        parts = NUMBER.split(path.stem.lower())
        rows[tuple(parts[::2])].append((path, parts[1::2]))
    return {
        texts: ([path for path, _ in own], list(zip(*(numbers for _, numbers in own), strict=True)))
        for texts, own in rows.items()
    }


def _values(column: tuple[str, ...]) -> tuple[list[Decimal], bool]:
    """Return values that sort one number of many names, and whether it is a decimal one."""
    parts = [each.replace(",", ".").partition(".") for each in column]
    fractions = [fraction for _, _, fraction in parts]
    widths = set(map(len, filter(None, fractions)))
    is_decimal = bool(widths)
    if len(widths) > 1 and not any(re.match("0.", each) for each in fractions):
        # As in f"{stamp.sec}.{stamp.nanosec}", where 33 ms lacks its leading zero.
        is_stamp = max(widths) == 9 and all(len(each) > 5 or each == "0" for each in fractions)
        # No one way of printing decimals gives both 1.9 and 1.10.
        is_counter = any(re.fullmatch(".+0", each) for each in fractions)
        if is_stamp or is_counter:
            fractions, is_decimal = [each.zfill(max(widths)) for each in fractions], is_stamp
    values = [Decimal(f"{a[0]}.{b}") for a, b in zip(parts, fractions, strict=True)]
    return values, is_decimal
