"""Reads a surface from a legacy VTK file, which is how 3D Slicer saves a model by default."""

import re
from itertools import islice, pairwise
from pathlib import Path

import numpy as np
import trimesh

from mde_core.utils.arrays import Array

_TYPES = {b"float": ">f4", b"double": ">f8", b"vtktypeint64": ">i8"}


def read_vtk(path: Path) -> trimesh.Trimesh:
    """The polygons and triangle strips of a POLYDATA file of version 2 to 5, as text or binary."""
    data = path.read_bytes()
    header = re.match(rb"# vtk .*\n.*\n\s*(ASCII|BINARY)\s+DATASET\s+POLYDATA", data)
    if not header:
        raise ValueError("it is not legacy VTK POLYDATA; save it as STL or PLY")
    sections = _Sections(data, header[1] == b"BINARY")
    if not (points := sections.find(rb"POINTS (\d+) (\w+)")):
        raise ValueError("it has no POINTS")
    vertices = sections.numbers(3 * int(points[1]), points[2]).reshape(-1, 3)
    faces: list[tuple[int, int, int]] = []
    while found := sections.find(rb"(POLYGONS|TRIANGLE_STRIPS) (\d+) (\d+)"):
        is_strip = found[1] == b"TRIANGLE_STRIPS"
        for cell in sections.cells(int(found[2]), int(found[3])):
            for at in range(len(cell) - 2):
                first, second, third = cell[at if is_strip else 0], cell[at + 1], cell[at + 2]
                # Every other triangle of a strip is wound backwards.
                faces += [(second, first, third) if is_strip and at % 2 else (first, second, third)]
    if faces and not 0 <= np.min(faces) <= np.max(faces) < len(vertices):
        raise ValueError("a cell names a point that the file lacks")
    return trimesh.Trimesh(vertices, faces)


class _Sections:
    """Walks through a file, in which a line with a keyword heads each block of numbers."""

    def __init__(self, data: bytes, is_binary: bool) -> None:
        self._data, self._is_binary, self._at = data, is_binary, 0

    def find(self, line: bytes) -> re.Match[bytes] | None:
        found = re.compile(rb"\n" + line + rb" *\r?\n").search(self._data, max(self._at - 1, 0))
        self._at = found.end() if found else self._at
        return found

    def numbers(self, count: int, kind: bytes) -> Array:
        dtype = np.dtype(_TYPES.get(kind, ">i4"))
        if self._is_binary:
            values = np.frombuffer(self._data, dtype, count, self._at)
            self._at += values.nbytes
            return values
        words = self._data[self._at :].split(maxsplit=count)[:count]
        return np.array(words, float).reshape(count).astype(dtype)

    def cells(self, count: int, size: int) -> list[list[int]]:
        if offsets := self.find(rb"OFFSETS (\w+)"):  # Since version 5.
            starts = self.numbers(count, offsets[1]).tolist()
            self.find(rb"CONNECTIVITY \w+")
            corners = self.numbers(size, offsets[1]).tolist()
            return [corners[start:end] for start, end in pairwise(starts)]
        values = iter(self.numbers(size, b"int").tolist())
        return [list(islice(values, corners)) for corners in values]
