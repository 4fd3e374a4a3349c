"""INPUT: an image, a folder of images, a sequence folder or a video."""

from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from mde_core.arrays import Array
from mde_core.camera import Calibration, Camera, FieldOfView
from mde_core.errors import InputError
from mde_core.io import sequence
from mde_core.io.images import IMAGE_SUFFIXES, list_images, read_rgb
from mde_core.io.video import VideoReader


@dataclass(frozen=True)
class InputFrame:
    name: str
    rgb: Array
    seconds: float | None = None  # From the start of a video.
    label: Path | None = None  # Its true depth, in a labelled sequence.


@dataclass(frozen=True)
class Input:
    path: Path
    count: int  # A video's container may misstate it, or give 0.
    frame_rate: float | None  # Only a video has one.
    _read: Callable[[], Iterator[InputFrame]]
    pixel_aspect: float = 1.0

    def __iter__(self) -> Iterator[InputFrame]:
        """Frames in order. The next one is decoded while the caller works on this one."""
        frames = self._read()
        with ThreadPoolExecutor(1) as pool:
            upcoming = pool.submit(next, frames, None)
            while (frame := upcoming.result()) is not None:
                upcoming = pool.submit(next, frames, None)
                yield frame

    def calibration(self, camera_file: Path | None, fov_deg: float | None) -> Calibration | None:
        """What the user gave, or else the folder's own `camera.yaml`."""
        if fov_deg is not None:
            return FieldOfView(fov_deg, self.pixel_aspect)
        own = self.path / sequence.CAMERA
        camera_file = camera_file or (own if own.is_file() else None)
        return Camera.from_yaml(camera_file) if camera_file else None


def open_input(path: Path) -> Input:
    if path.is_dir():
        images = _folder_images(path)
    elif not path.is_file():
        raise InputError(f"{path}: no such file or folder")
    elif path.suffix.lower() in IMAGE_SUFFIXES:
        images = [path]
    else:
        video = VideoReader(path)
        return Input(
            path, video.count, video.frame_rate, partial(_video_frames, video), video.pixel_aspect
        )
    return Input(path, len(images), None, partial(_image_frames, images))


def _folder_images(folder: Path) -> list[Path]:
    images = list_images(
        folder / sequence.IMAGES if (folder / sequence.IMAGES).is_dir() else folder
    )
    if not images:
        inside = sorted(str(found.parent) for found in folder.glob(f"*/{sequence.IMAGES}"))
        hint = f"; name one of its sequences: {', '.join(inside[:5])}" if inside else ""
        raise InputError(f"{folder} holds no images{hint}")
    stem, count = Counter(image.stem for image in images).most_common(1)[0]
    if count > 1:
        raise InputError(f"{folder} holds {count} images named {stem}, whose results would collide")
    return images


def _image_frames(images: list[Path]) -> Iterator[InputFrame]:
    for image in images:
        label = sequence.label_path(image)
        labelled = image.parent.name == sequence.IMAGES and label.is_file()
        yield InputFrame(image.stem, read_rgb(image), label=label if labelled else None)


def _video_frames(video: VideoReader) -> Iterator[InputFrame]:
    for index, (seconds, rgb) in enumerate(video):
        yield InputFrame(f"{index:06d}", rgb, seconds)
