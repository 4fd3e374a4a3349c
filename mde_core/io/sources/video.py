"""A video, or a TIFF with pages, as a source of frames."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from mde_core.io.sources.source import Input, InputFrame, LeftOut, Loader, ReaderOptions, frame_name
from mde_core.io.video.container import DEFAULT_FRAME_RATE, VideoReader
from mde_core.utils.arrays import Array
from mde_core.utils.errors import InputError
from mde_core.utils.files.images import decode_colour
from mde_core.utils.files.tiff import TiffPages


def open_video(path: Path, reading: ReaderOptions) -> Input:
    video = VideoReader(path)
    calibration = reading.calibration(pixel_aspect=video.pixel_aspect)
    timeline, numbers = video.timeline, np.arange(video.count)
    times = np.interp(numbers, timeline.numbers, timeline.seconds)

    def load(number: int, pixels: Array | str) -> InputFrame | LeftOut:
        name, seconds = frame_name(number), float(times[number])
        if isinstance(pixels, str):
            return LeftOut(number, name, pixels)
        restarts = number in timeline.restarts
        return InputFrame(name, pixels, calibration, seconds, restarts=restarts, number=number)

    def loaders() -> Iterator[Loader]:
        return (partial(load, *frame) for frame in video)

    return Input(
        path,
        video.count,
        loaders,
        calibration is not None,
        video.frame_rate,
        times=lambda: times,
        lost=np.setdiff1d(numbers, timeline.numbers).tolist(),
    )


def open_stack(path: Path, reading: ReaderOptions) -> Input:
    """Open a TIFF with pages. They have no times, so poses go to them by row."""
    calibration = reading.calibration()
    places: list[int] = []
    truncation = None
    with path.open("rb") as file:
        try:
            places.extend(TiffPages(file))
        except InputError as error:
            truncation = f"{path}: {error} after page {len(places)}"

    def load(number: int) -> InputFrame | LeftOut:
        try:
            with path.open("rb") as file:
                rgb = decode_colour(TiffPages(file).page(places[number]))
        except InputError as error:
            return LeftOut(number, frame_name(number), str(error))
        return InputFrame(frame_name(number), rgb, calibration, number=number)

    def loaders() -> Iterator[Loader]:
        yield from (partial(load, number) for number in range(len(places)))
        if truncation:
            raise InputError(truncation)

    return Input(path, len(places), loaders, calibration is not None, DEFAULT_FRAME_RATE)
