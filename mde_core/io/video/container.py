"""Video files, through PyAV. It takes a while to import, so that waits for the first use."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

import cv2

from mde_core.utils.arrays import Array

DEFAULT_FRAME_RATE = 30.0
FINEST_RATE = 1001  # The largest denominator, which is NTSC's.
QUANTISER = 3  # From 1, the finest, to 31.


class VideoReader:
    """A video's frames on the grid that they are stored on, since a calibration describes that."""

    def __init__(self, path: Path) -> None:
        from mde_core.io.video.index import VideoIndex

        self._path, self._index = path, VideoIndex(path, DEFAULT_FRAME_RATE)
        self.timeline, self.pixel_aspect = self._index.timeline, self._index.pixel_aspect
        self.is_unfinished = self._index.is_unfinished
        self.count = int(self.timeline.numbers[-1]) + 1
        self.frame_rate = 1 / self.timeline.period

    def __iter__(self) -> Iterator[tuple[int, Array | str]]:
        """Yield each frame's number, with its RGB pixels or else the reason why it has none."""
        return self.frames(range(self.count))

    def frames(self, numbers: Sequence[int]) -> Iterator[tuple[int, Array | str]]:
        """As iterating, for these ascending numbers only. Decoding starts shortly before them."""
        from mde_core.io.video.decoder import VideoDecoder

        return iter(VideoDecoder(self._path, self._index, numbers))


class VideoWriter:
    """An MPEG-4 file of the first picture's size."""

    def __init__(self, path: Path, frame_rate: float) -> None:
        self._path = path
        # The codec's clock has 16 bits.
        finest = max(1, min(FINEST_RATE, int(65535 / frame_rate)))
        self._rate = Fraction(min(max(frame_rate, 0.01), 65535)).limit_denominator(finest)
        self._container: Any = None

    def write(self, rgb: Array) -> None:
        import av

        if self._container is None:
            self._size = (rgb.shape[1] // 2 * 2, rgb.shape[0] // 2 * 2)
            self._container = av.open(str(self._path.absolute()), "w")
            self._stream = self._container.add_stream("mpeg4", self._rate)
            encoder = self._stream.codec_context
            encoder.width, encoder.height = self._size
            encoder.qmin = encoder.qmax = QUANTISER
        frame = av.VideoFrame.from_ndarray(cv2.resize(rgb, self._size), "rgb24")
        self._container.mux(self._stream.encode(frame))

    def close(self) -> None:
        if (container := self._container) is not None:
            self._container = None
            with container:
                container.mux(self._stream.encode())
