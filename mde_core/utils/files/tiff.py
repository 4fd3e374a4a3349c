"""Cuts a TIFF into its pages, which OpenCV then decodes one at a time.

OpenCV alone reads only the first page from memory, and always applies the orientation tag.
"""

import struct
from collections.abc import Iterator
from io import SEEK_END
from typing import BinaryIO, NamedTuple

import numpy as np

from mde_core.utils.arrays import MAX_SIDE, Array
from mde_core.utils.errors import InputError

MAGICS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")  # With a plus, it is a BigTIFF.
SUBFILE_TYPE, WIDTH, HEIGHT, ORIENTATION = 254, 256, 257, 274
CHUNK_TAGS = {273: 279, 324: 325}  # The offsets of strips and of tiles, and their lengths.
VALUE_SIZES = {1: 1, 2: 1, 3: 2, 4: 4, 5: 8, 6: 1, 7: 1, 8: 2, 9: 4, 10: 8, 11: 4, 12: 8, 16: 8}
LONG, LONG8 = 4, 16
LARGEST_PAGE = 1 << 30  # Bytes.
CUT_SHORT = "the TIFF is cut short or damaged"


class _Tag(NamedTuple):
    kind: int
    length: int  # In values.
    field: bytes  # The values if they fit, and otherwise their offset.


class TiffPages:
    """The pages of an open TIFF or BigTIFF file."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._size = file, file.seek(0, SEEK_END)
        magic = self._read(0, 4)
        if magic not in MAGICS:
            raise InputError("not a TIFF")
        is_big, order = b"+" in magic, "<" if magic.startswith(b"II") else ">"
        self._order = order
        self._offset = struct.Struct(order + ("Q" if is_big else "I"))
        self._count = struct.Struct(order + ("Q" if is_big else "H"))
        self._entry = struct.Struct(order + ("HHQ8s" if is_big else "HHI4s"))

    def __iter__(self) -> Iterator[int]:
        """Yield the place of each page that is not a thumbnail."""
        seen = {0}
        place = self._number(self._offset, self._offset.size)
        while place not in seen:
            seen.add(place)
            tags, end = self._directory(place)
            if SUBFILE_TYPE not in tags or not (self._numbers(tags[SUBFILE_TYPE]) & 1).any():
                yield place
            place = self._number(self._offset, end)

    def page(self, place: int) -> bytes:
        """Return one page as a classic TIFF of its own, with no orientation."""
        tags, _ = self._directory(place)
        tags.pop(ORIENTATION, None)
        sides = (self._numbers(tags[side]).max(initial=0) for side in {WIDTH, HEIGHT} & set(tags))
        if (longest := max(sides, default=0)) > MAX_SIDE:
            raise InputError(f"the image has a side of {longest}; sides may be up to {MAX_SIDE} px")
        order, long = self._order, struct.Struct(self._order + "I")
        body = bytearray(MAGICS[order == ">"] + bytes(long.size))

        def append(data: bytes) -> int:
            # Parts that overlap could otherwise fill the memory.
            if (start := len(body)) + len(data) > min(2 * self._size + 1024, LARGEST_PAGE):
                raise InputError(CUT_SHORT)
            body.extend(data)
            return start

        entries = []
        for code, tag in sorted(tags.items()):
            kind, values = tag.kind, self._values(tag)
            if CHUNK_TAGS.get(code) in tags:
                lengths = self._numbers(tags[CHUNK_TAGS[code]]).tolist()
                chunks = map(self._read, self._numbers(tag).tolist(), lengths)
                kind, values = LONG, b"".join(long.pack(append(chunk)) for chunk in chunks)
            elif kind == LONG8:
                kind, values = LONG, self._numbers(tag).astype(f"{order}u4").tobytes()
            field = values if len(values) <= long.size else long.pack(append(values))
            length = len(values) // VALUE_SIZES[kind]
            entries.append(struct.pack(f"{order}HHI4s", code, kind, length, field))
        long.pack_into(body, len(MAGICS[0]), len(body))
        return b"".join([body, struct.pack(f"{order}H", len(entries) % 2**16), *entries, bytes(4)])

    def _directory(self, place: int) -> tuple[dict[int, _Tag], int]:
        """Return a page's tags by their codes, and where they end."""
        start, size = place + self._count.size, self._number(self._count, place) * self._entry.size
        entries = self._entry.iter_unpack(self._read(start, size))
        return {code: _Tag(*tag) for code, *tag in entries if tag[0] in VALUE_SIZES}, start + size

    def _values(self, tag: _Tag) -> bytes:
        size = tag.length * VALUE_SIZES[tag.kind]
        if size <= len(tag.field):
            return tag.field[:size]
        return self._read(self._offset.unpack(tag.field)[0], size)

    def _numbers(self, tag: _Tag) -> Array:
        return np.frombuffer(self._values(tag), f"{self._order}u{VALUE_SIZES[tag.kind]}")

    def _number(self, layout: struct.Struct, place: int) -> int:
        return int(layout.unpack(self._read(place, layout.size))[0])

    def _read(self, place: int, size: int) -> bytes:
        if place + size > self._size:
            raise InputError(CUT_SHORT)
        self._file.seek(place)
        return self._file.read(size)
