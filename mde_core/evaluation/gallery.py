"""Keeps a few frames to show, from the best to the worst, in memory that does not grow."""

import bisect
import math
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from mde_core.geometry.warp import bounding_box
from mde_core.utils.arrays import Array

KEPT, SIDE = 48, 240


@dataclass(frozen=True)
class Snapshot:
    row: int  # The frame's place in the whole evaluation.
    rgb: Array
    truth: Array | None
    depths: list[Array | None]  # One for each method.

    @classmethod
    def of(
        cls, row: int, rgb: Array, picture: Array, truth: Array | None, depths: list[Array | None]
    ) -> "Snapshot":
        x, y, width, height = bounding_box(picture)
        size = [max(1, round(side * SIDE / max(width, height))) for side in (width, height)]
        across = (x + (np.arange(size[0]) + 0.5) * width / size[0]) / picture.shape[1]
        down = (y + (np.arange(size[1]) + 0.5) * height / size[1]) / picture.shape[0]

        def sampled(values: Array) -> Array:
            rows, columns = (down * values.shape[0]), (across * values.shape[1])
            return values[np.ix_(rows.astype(int), columns.astype(int))]

        # Text beside the picture may name the patient.
        box, fine = np.s_[y : y + height, x : x + width], (2 * size[0], 2 * size[1])
        shown = cv2.copyTo(*(cv2.resize(each[box].view(np.uint8), fine) for each in (rgb, picture)))
        # A frame that any model refused may show the room.
        if any(each is not None and np.isnan(each).all() for each in depths):
            shown[:] = 0
        small_truth, *small_depths = (
            None if each is None else sampled(each) for each in (truth, *depths)
        )
        return cls(
            row, cv2.resize(shown, size, interpolation=cv2.INTER_AREA), small_truth, small_depths
        )


class Gallery:
    def __init__(self) -> None:
        self._scores: list[float] = []
        self._snapshots: list[Snapshot] = []

    def __bool__(self) -> bool:
        return bool(self._scores)

    def offer(self, score: float, snapshot: Callable[[], Snapshot]) -> None:
        """When full, the frame that is most like its neighbours in score goes."""
        if math.isnan(score):
            return
        place = bisect.bisect(self._scores, score)
        self._scores.insert(place, score)
        if len(self._scores) > KEPT:
            logs = np.log(np.add(self._scores, 1e-6))
            gaps = np.pad(logs[2:] - logs[:-2], 1, constant_values=np.inf)
            gaps[place] /= 2  # A snapshot takes time, so a newcomer must be clearly worth it.
            crowded = int(gaps.argmin())
            del self._scores[crowded]
            if crowded == place:
                return
            del self._snapshots[crowded - (crowded > place)]
            place -= crowded < place
        self._snapshots.insert(place, snapshot())

    def nearest(self, score: float) -> Snapshot:
        return self._snapshots[int(np.abs(np.subtract(self._scores, score)).argmin())]
