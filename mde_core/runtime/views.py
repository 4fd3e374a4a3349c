"""Airway frames as a model sees them, for calibrating it and checking it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mde_core.geometry.camera import Camera, FieldOfView
from mde_core.io.sources.clip import Clip, find_clips
from mde_core.io.sources.sequence import camera_file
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
    return _views([(image, None) for image in list_images(BUNDLED)], card)


def sampled_views(folder: Path, card: ModelCard, count: int) -> Views:
    """Spread evenly over a folder of images, or over the sequences at or below it."""
    return _views(sampled_frames(folder, count), card)


def sampled_frames(folder: Path, count: int) -> list[tuple[Path, Camera | None]]:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder; mde extract makes one from a video")
    own = list_images(folder)
    clips = [Clip(folder, own, None, camera_file(folder))] if own else find_clips(folder, False)
    frames = [(image, clip) for clip in clips for image in clip.images]
    chosen = np.unique(np.linspace(0, len(frames) - 1, count).round().astype(int))
    return [(frames[index][0], frames[index][1].camera()) for index in chosen]


def _views(frames: Sequence[tuple[Path, Camera | None]], card: ModelCard) -> Views:
    """Preprocess the frames without the checks of the scope, since only arithmetic is tested."""
    images, rays = [], []
    # Frames with no calibration take turns at the lenses that the model serves.
    narrowest, widest = np.clip(card.fov_deg, 20, 160)
    served = np.linspace(narrowest, widest, 6)[1:-1]
    for index, (path, camera) in enumerate(frames):
        rgb, lens = read_rgb(path), camera or FieldOfView(served[index % len(served)])
        preprocess = Preprocessor(card.input_size, UNCHECKED, card.view)
        ready = preprocess(rgb, lens if card.needs_calibration else None)
        if not ready.refusal:
            images.append(ready.image)
            rays.append(ready.view.rays)
    if not images:
        raise InputError(f"{frames[0][0].parent}: every frame is blank")
    views = Views(np.stack(images), np.stack(rays))
    if not card.needs_calibration:
        views.rays[:, :2] = 0  # A ViT is not told the angles, and zeros take no room in a file.
    return views
