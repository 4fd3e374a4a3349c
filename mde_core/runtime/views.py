"""Airway frames as a model sees them, for calibrating it and checking it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mde_core.geometry.camera import Calibration, FieldOfView
from mde_core.io.sources.factory import open_folder, open_sequences
from mde_core.model.card import BUNDLED, ModelCard
from mde_core.utils.arrays import Array
from mde_core.utils.errors import InputError
from mde_core.utils.files.images import list_images, read_rgb
from mde_core.view.content.framing import Framing
from mde_core.view.preprocessing import Preprocessor

UNCHECKED = Framing(screening=False, check_calibration=False)  # Only blank frames are left out.


@dataclass(frozen=True)
class Views:
    image: Array  # N x S x S x 3
    rays: Array  # N x 3 x S x S

    @property
    def valid(self) -> Array:
        return self.rays[:, 2] > 0

    def __len__(self) -> int:
        return len(self.image)

    def __getitem__(self, chosen: slice) -> "Views":
        return Views(self.image[chosen], self.rays[chosen])

    def __add__(self, other: "Views") -> "Views":
        return Views(np.vstack([self.image, other.image]), np.vstack([self.rays, other.rays]))


def simulated_views(card: ModelCard) -> Views:
    """Four procedural airways from `mde render`."""
    return _views([(read_rgb(image), None) for image in list_images(BUNDLED)], card, BUNDLED)


def sampled_views(folder: Path, card: ModelCard, count: int) -> Views:
    """Spread evenly over a folder of images, or over the sequences at or below it."""
    return _views(sampled_frames(folder, count), card, folder)


def sampled_frames(folder: Path, count: int) -> Iterator[tuple[Array, Calibration | None]]:
    """Yield evenly spaced RGB frames, each with its calibration if it has one."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder; mde extract makes one from a video")
    has_own = list_images(folder)
    sources = [open_folder(folder)] if has_own else open_sequences(folder, truth=False)
    frames = [(source, number) for source in sources for number in range(source.count)]
    chosen = np.unique(np.linspace(0, len(frames) - 1, count).round().astype(int))
    for index in chosen:
        source, number = frames[index]
        frame = source.read(number)
        yield frame.rgb, frame.calibration


def _views(
    frames: Iterable[tuple[Array, Calibration | None]], card: ModelCard, origin: Path
) -> Views:
    """Preprocess the frames without the checks of the scope, since only arithmetic is tested."""
    images, rays = [], []
    # Frames with no calibration take turns at the lenses that the model serves.
    narrowest, widest = np.clip(card.fov_deg, 20, 160)
    served = np.linspace(narrowest, widest, 6)[1:-1]
    for index, (rgb, camera) in enumerate(frames):
        lens = camera or FieldOfView(served[index % len(served)])
        preprocess = Preprocessor(card.input_size, UNCHECKED, card.view)
        ready = preprocess(rgb, lens if card.needs_calibration else None)
        if not ready.refusal:
            images.append(ready.image)
            rays.append(ready.view.rays)
    if not images:
        raise InputError(f"{origin}: every frame is blank")
    views = Views(np.stack(images), np.stack(rays))
    if not card.needs_calibration:
        views.rays[:, :2] = 0  # A ViT is not told the angles, and zeros take no room in a file.
    return views
