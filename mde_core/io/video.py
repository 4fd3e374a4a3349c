"""Video files, through OpenCV's FFmpeg."""

import os
from collections.abc import Iterator
from pathlib import Path

import cv2

from mde_core.arrays import Array
from mde_core.errors import InputError

DEFAULT_FRAME_RATE = 30.0


class VideoReader:
    def __init__(self, path: Path) -> None:
        self._path = path
        capture = self._open()
        self.count = max(int(capture.get(cv2.CAP_PROP_FRAME_COUNT)), 0)
        self.frame_rate = capture.get(cv2.CAP_PROP_FPS) or DEFAULT_FRAME_RATE
        across, down = capture.get(cv2.CAP_PROP_SAR_NUM), capture.get(cv2.CAP_PROP_SAR_DEN)
        self.pixel_aspect = across / down if min(across, down) > 0 else 1.0
        if not capture.grab():
            raise InputError(f"{path}: not an image, or a video that can be decoded")

    def __iter__(self) -> Iterator[tuple[float, Array]]:
        """Each frame's time in seconds, and its RGB pixels."""
        capture, period = self._open(), 1 / self.frame_rate
        seconds = -period
        while (bgr := capture.read()[1]) is not None:
            # OpenCV 4 gives 0 for the last frames of an H.264 stream.
            stated = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
            seconds = stated if stated > seconds else seconds + period
            yield seconds, cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)
        end, duration = seconds + period, self.count * period
        # Some containers state the length of their sound, which may run on a little.
        if end < duration - max(1.0, 3 * period) or end < 0.9 * duration - 3 * period:
            raise InputError(
                f"{self._path} is damaged: its picture ends at {end:.1f} of {duration:.1f} s"
            )

    def _open(self) -> cv2.VideoCapture:
        # FFmpeg's own complaints would bury the one line that says what is wrong.
        os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
        # An absolute path is never taken for a URL.
        return cv2.VideoCapture(str(self._path.resolve()), cv2.CAP_FFMPEG)


class VideoWriter:
    """An MP4 file of the first picture's size."""

    def __init__(self, path: Path, frame_rate: float) -> None:
        self._path, self._frame_rate = path, frame_rate
        self._writer: cv2.VideoWriter | None = None

    def write(self, rgb: Array) -> None:
        if self._writer is None:
            self._size = (rgb.shape[1] // 2 * 2, rgb.shape[0] // 2 * 2)
            codec = cv2.VideoWriter.fourcc(*"mp4v")
            path = str(self._path.resolve())
            self._writer = cv2.VideoWriter(path, codec, self._frame_rate, self._size)
            if not self._writer.isOpened():
                raise InputError(f"{self._path}: cannot be written")
        self._writer.write(cv2.cvtColor(cv2.resize(rgb, self._size), cv2.COLOR_RGB2BGR))

    def close(self) -> None:
        if self._writer is not None:
            self._writer.release()
