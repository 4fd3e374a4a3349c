"""A file of training samples in the model's view. It is never mapped, so it takes no memory."""

import os
from pathlib import Path

import numpy as np

from mde_core.utils.arrays import Array


class RecordFile:
    """Rows with the fields `image`, `depth` (metres, NaN unknown), `valid` and `angles`.

    Where some frames have instrument labels, `instrument` follows: 1 on one, 0 off it, -1 unknown.
    """

    def __init__(self, path: Path) -> None:
        layout = np.load(path, mmap_mode="r")
        self._path, self._start, self.record = path, layout.offset, layout.dtype

    @classmethod
    def create(
        cls, path: Path, count: int, side: int, labelled: bool, instruments: bool
    ) -> "RecordFile":
        fields = [
            ("image", np.uint8, (side, side, 3)),
            ("depth", np.float16, (side, side) if labelled else (1, 1)),
            ("valid", bool, (side, side)),
            ("angles", np.float32, (2, side)),
            *([("instrument", np.int8, (side, side))] if instruments else []),
        ]
        np.lib.format.open_memmap(path, "w+", np.dtype(fields, align=True), (count,))
        # A disk that is too small should say so now, and not after an hour.
        with path.open("r+b") as file:
            os.posix_fallocate(file.fileno(), 0, os.fstat(file.fileno()).st_size)
        return cls(path)

    def write(self, row: int, *fields: object) -> None:
        record = np.zeros(1, self.record)
        record[0] = fields[: len(self.record)]
        with self._path.open("r+b") as file:
            file.seek(self._start + row * record.nbytes)
            file.write(record.view(np.uint8).data)

    def read(self, rows: Array) -> Array:
        data = np.empty((len(rows), self.record.itemsize), np.uint8)
        with self._path.open("rb") as file:
            for row, record in zip(rows.tolist(), data, strict=True):
                file.seek(self._start + row * len(record))
                file.readinto(record.data)
        return data.reshape(-1).view(self.record)
