"""Cuts a TIFF into its pages, which OpenCV then decodes one at a time.

OpenCV alone reads only the first page from memory, and always applies the orientation tag.
"""

import struct
from collections.abc import Iterator
from io import SEEK_END
from typing import BinaryIO, NamedTuple

import numpy as np

from mde_core.arrays import MAX_SIDE, Array
from mde_core.errors import InputError

MAGICS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")  # With a plus, it is a BigTIFF.
SUBFILE_TYPE, WIDTH, HEIGHT, ORIENTATION = 254, 256, 257, 274
CHUNK_TAGS = {273: 279, 324: 325}  # The offsets of strips and of tiles, and their lengths.
VALUE_SIZES = {1: 1, 2: 1, 3: 2, 4: 4, 5: 8, 6: 1, 7: 1, 8: 2, 9: 4, 10: 8, 11: 4, 12: 8, 16: 8}
LONG, LONG8 = 4, 16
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
        self._order, self._offset_kind = order, LONG8 if is_big else LONG
        self._offset = struct.Struct(order + ("Q" if is_big else "I"))
        self._count = struct.Struct(order + ("Q" if is_big else "H"))
        self._entry = struct.Struct(order + ("HHQ8s" if is_big else "HHI4s"))
        self._header = self._read(0, self._offset.size)

    def __iter__(self) -> Iterator[int]:
        """Yield the place of each page that is not a thumbnail."""
        seen = {0}
        place = self._number(self._offset, len(self._header))
        while place not in seen:
            seen.add(place)
            tags, end = self._directory(place)
            if SUBFILE_TYPE not in tags or not (self._numbers(tags[SUBFILE_TYPE]) & 1).any():
                yield place
            place = self._number(self._offset, end)

    def page(self, place: int) -> bytes:
        """Return one page as a TIFF of its own, with no orientation."""
        tags, _ = self._directory(place)
        tags.pop(ORIENTATION, None)
        sides = (self._numbers(tags[side]).max(initial=0) for side in {WIDTH, HEIGHT} & set(tags))
        if (longest := max(sides, default=0)) > MAX_SIDE:
            raise InputError(f"the image has a side of {longest}; sides may be up to {MAX_SIDE} px")
        body = bytearray(self._header + bytes(self._offset.size))

        def append(data: bytes) -> int:
            if (start := len(body)) > 2 * self._size + 1024:  # Its parts overlap, many times over.
                raise InputError(CUT_SHORT)
            body.extend(data)
            return start

        entries = []
        for code, tag in sorted(tags.items()):
            kind, values = tag.kind, self._values(tag)
            if CHUNK_TAGS.get(code) in tags:
                lengths = self._numbers(tags[CHUNK_TAGS[code]]).tolist()
                chunks = map(self._read, self._numbers(tag).tolist(), lengths)
                moved = (self._offset.pack(append(chunk)) for chunk in chunks)
                kind, values = self._offset_kind, b"".join(moved)
            fits = len(values) <= self._offset.size
            field = values if fits else self._offset.pack(append(values))
            entries.append(self._entry.pack(code, kind, len(values) // VALUE_SIZES[kind], field))
        self._offset.pack_into(body, len(self._header), len(body))
        return b"".join([body, self._count.pack(len(entries)), *entries, self._offset.pack(0)])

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
