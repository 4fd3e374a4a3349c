"""Image files as a source of frames: loose ones, or those of a sequence folder."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from mde_core.io.sources import sequence
from mde_core.io.sources.frame_files import list_frames, times_in_names
from mde_core.io.sources.labels import Labels, SequenceLabels
from mde_core.io.sources.seekable import SeekableSource
from mde_core.io.sources.source import InputFrame, LeftOut, Loader, ReaderOptions
from mde_core.utils.arrays import Array
from mde_core.utils.errors import InputError
from mde_core.utils.files.folders import visible_files
from mde_core.utils.files.images import list_images, read_colour

NOT_PICTURES = {".txt", ".yaml", ".yml", ".json", ".csv", ".md", ".db", ".ini", ".ply"}
NAMES_SHOWN = 5


class ImageSource(SeekableSource):
    """A list of image files. Their names may give their times."""

    def __init__(
        self,
        path: Path,
        images: list[Path],
        options: ReaderOptions,
        labels: Labels | None = None,
        camera_file: Path | None = None,
    ) -> None:
        super().__init__(path, len(images), options, labels, camera_file)
        self._images = images
        self._times = times_in_names(images) if path.is_dir() else None
        self._start = 0.0 if self._times is None else self._times[0]
        self.is_stamped = self._times is not None

    @classmethod
    def of_file(cls, image: Path, options: ReaderOptions) -> "ImageSource":
        """Open one image, with its labels if it lies in a sequence's `images/`."""
        if not (options.truth and image.parent.name.lower() == sequence.IMAGES):
            return cls(image, [image], options)
        names = list(dict.fromkeys(each.stem for each in (image, *list_images(image.parent))))
        labels = SequenceLabels.find(image.parent.parent, names, options)
        # One frame may be a close-up, so its neighbours have a say too.
        labels.check_unit()
        return cls(image, [image], options, labels.select([0]))

    def times(self) -> Array | None:
        return self._times

    def frame_names(self) -> list[str]:
        return [image.stem for image in self._images]

    def frame_files(self) -> list[Path]:
        return self._images

    def describe(self, number: int) -> str:
        return str(self._images[number])

    def _keep(self, numbers: Sequence[int]) -> None:
        self._images = [self._images[number] for number in numbers]
        self._times = None if self._times is None else self._times[list(numbers)]

    def _loaders_of(self, numbers: Sequence[int]) -> Iterator[Loader]:
        return (partial(self._load, number) for number in numbers)

    def _load(self, number: int) -> InputFrame | LeftOut:
        image = self._images[number]
        try:
            rgb = read_colour(image)
        except InputError as error:
            # The rest of the path may name a user or a patient, and reports show this.
            return LeftOut(number, image.stem, str(error).removeprefix(f"{image}: "))
        seconds = None if self._times is None else float(self._times[number] - self._start)
        return self._frame(number, image.stem, rgb, seconds)


class ImageFolderSource(ImageSource):
    """A folder of images, or a sequence folder with `images/`."""

    def __init__(self, folder: Path, options: ReaderOptions) -> None:
        inner = sequence.part(folder, sequence.IMAGES)
        self._holder = inner if inner.is_dir() else folder
        images = list_frames(self._holder)
        if not images:
            raise InputError(f"{self._holder} holds no images")
        names = [image.stem for image in images]
        name, count = Counter(names).most_common(1)[0]
        if count > 1:
            raise InputError(
                f"{folder} holds {count} images named {name}, whose results would collide"
            )
        labels = None
        if options.truth and self._holder.name.lower() == sequence.IMAGES:
            labels = SequenceLabels.find(self._holder.parent, names, options)
        super().__init__(folder, images, options, labels, sequence.camera_file(folder))
        has_depth = labels and sequence.part(labels.folder, sequence.DEPTH).is_dir()
        self._is_mislabelled = has_depth and not self.truth_count

    def warnings(self) -> list[str]:
        warnings = []
        # These may be pictures too, in a form that is not read.
        frames = set(list_frames(self._holder))
        if strays := [
            path.name
            for path in visible_files(self._holder)
            if path not in frames and path.suffix.lower() not in NOT_PICTURES and not path.is_dir()
        ]:
            listing = ", ".join(strays[:NAMES_SHOWN]) + ", ..." * (len(strays) > NAMES_SHOWN)
            warnings.append(f"{len(strays)} files are no still images, and are left out: {listing}")
        if self._is_mislabelled:
            example = f"{self._images[0].stem}.png"
            warnings.append(f"depth/ has no label that is named after an image, such as {example}")
        return warnings
