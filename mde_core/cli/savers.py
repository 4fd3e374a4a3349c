"""The ways in which `mde predict` saves a frame's result."""

import csv
from functools import lru_cache
from pathlib import Path
from typing import Protocol

import numpy as np

from mde_core.io.bag.files import METADATA
from mde_core.io.messages.fields import Header
from mde_core.io.messages.topics import CT_POSE, CT_STATUS, INSTRUMENT_MASK, NAMESPACE, STATUS
from mde_core.io.sources.discovery import BAG_FILE, PREVIEW_VIDEO
from mde_core.io.sources.source import InputFrame, LeftOut
from mde_core.io.video.container import DEFAULT_FRAME_RATE, VideoWriter
from mde_core.pipeline.outputs import topics
from mde_core.pipeline.outputs.localization import localization_of, pose_message, status_message
from mde_core.pipeline.outputs.preview import side_by_side
from mde_core.pipeline.pipeline import FrameResult
from mde_core.utils.arrays import Array
from mde_core.utils.files.folders import atomic_path
from mde_core.utils.files.images import write_image
from mde_core.utils.files.results import Place
from mde_core.utils.files.text import spreadsheet_text
from mde_core.view.grid import Grid
from mde_core.view.localization import Localization

SCALES_FILE = "predicted_scales.csv"


class Saver(Protocol):
    def save(self, item: InputFrame | LeftOut, result: FrameResult) -> None: ...

    def close(self) -> None: ...


class ArraySaver:
    def __init__(self, place: Place) -> None:
        self._place = place

    def save(self, item: InputFrame | LeftOut, result: FrameResult) -> None:
        if (frame := result.frame) is None:
            return
        if frame.finds_instruments:
            path = self._place(f"{INSTRUMENT_MASK}/{item.name}.png")
            write_image(path, topics.as_levels(frame.instrument_mask))
        # Depth comes last, so that a frame that has it is whole.
        for folder, values in (("uncertainty", frame.uncertainty), ("depth", frame.depth)):
            if values is not None:
                _write_array(self._place(f"{folder}/{item.name}.npy"), values)

    def close(self) -> None:
        pass


def _write_array(path: Path, values: Array) -> None:
    """As `np.save`, whose error does not say that the disk is full."""
    values = np.ascontiguousarray(values)
    with atomic_path(path) as partial, partial.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(values))
        file.write(values.data)


class PreviewSaver:
    """A video for frames that have a rate, and pictures otherwise."""

    def __init__(self, place: Place, frame_rate: float | None) -> None:
        self._place = place
        self._video = VideoWriter(place(PREVIEW_VIDEO), frame_rate) if frame_rate else None
        self._grid_for = lru_cache(maxsize=1)(Grid.reduced)

    def save(self, item: InputFrame | LeftOut, result: FrameResult) -> None:
        if result.frame is None:
            return
        picture = side_by_side(result.frame, self._grid_for(result.frame.view))
        if self._video:
            self._video.write(picture)
        else:
            write_image(self._place(f"preview/{item.name}.jpg"), picture)

    def close(self) -> None:
        if self._video:
            self._video.close()


class ScaleSaver:
    """Which scale each frame's depth has."""

    def __init__(self, place: Place) -> None:
        self._file = place(SCALES_FILE).open("w", buffering=1, newline="", encoding="utf-8")
        self._table = csv.writer(self._file)
        self._table.writerow(["frame", "scale", "scale_source", "note"])

    def save(self, item: InputFrame | LeftOut, result: FrameResult) -> None:
        if result.frame and not result.rejection:
            scale = result.frame.scale
            self._table.writerow(
                [spreadsheet_text(item.name), f"{scale.factor:.4f}", scale.source, scale.note]
            )

    def close(self) -> None:
        self._file.close()


class BagSaver:
    """The node's topics, under the input's stamps."""

    def __init__(self, place: Place, wanted: list[str], has_ct: bool) -> None:
        from mde_core.io.bag.writer import BagWriter

        place(METADATA)  # The writer puts it beside the bag's file.
        self._bag, self._wanted = BagWriter(place(BAG_FILE)), wanted
        self._topics = topics.FrameTopics()
        self._has_ct = has_ct
        self._found: Localization | None = None

    def save(self, item: InputFrame | LeftOut, result: FrameResult) -> None:
        if (header := _header(item)) is None:
            return
        makers = self._topics(result.frame, topics.Style()) if result.frame else {}
        messages = {name: make() for name, make in makers.items() if name in self._wanted}
        # Always there, since it also marks the depth beside it as a model's, and not as truth.
        messages[STATUS] = topics.status(result)
        if self._has_ct:
            self._found = found = localization_of(result, self._found)
            messages[CT_STATUS] = status_message(found, result.frame is not None)
            if found.pose is not None and CT_POSE in self._wanted:
                messages[CT_POSE] = pose_message(found, header)
        self._bag.write(header, {f"{NAMESPACE}/{name}": each for name, each in messages.items()})

    def close(self) -> None:
        self._bag.close()


def _header(item: InputFrame | LeftOut) -> Header | None:
    """A bag's own header, or else one with the frame's time. Unreadable files have neither."""
    if item.header or isinstance(item, LeftOut):
        return item.header
    seconds = item.number / DEFAULT_FRAME_RATE if item.seconds is None else item.seconds
    return Header.at(max(seconds, 0))
