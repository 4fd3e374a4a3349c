"""A simulated scope: a camera, and the border around its picture."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from mde_core.geometry.camera import Camera, FieldOfView
from mde_core.geometry.lens import Lens
from mde_core.io.sources.factory import open_sequences
from mde_core.io.sources.seekable import SeekableSource
from mde_core.utils.arrays import Array, length, pixel_grid
from mde_core.utils.errors import CalibrationError, InputError
from mde_core.view.finder import ViewFinder
from mde_core.view.model_view import ModelView, middle_square

BORDERS = ("round", "octagon", "none")
FRAMES_LOOKED_AT = 32


@dataclass(frozen=True, eq=False)
class Scope:
    camera: Camera
    border: str | Array = "none"  # One of BORDERS, or the picture's own mask.

    @classmethod
    def like(cls, frames: Path, size: int) -> "Scope":
        """The lens and border of a real sequence, with the picture `size` px across."""
        source = open_sequences(frames, truth=False)[0]
        if not source.calibrated:
            raise CalibrationError(
                f"{source.path} has no camera.yaml; extract it with --camera or --fov"
            )
        view = _usual_view(source)
        scale = size / middle_square(view.picture)[2]
        shape = round(view.source.width * scale), round(view.source.height * scale)
        picture = cv2.resize(view.picture * np.uint8(255), shape, interpolation=cv2.INTER_AREA)
        return cls(view.source.resized(*shape), picture > 127)

    @classmethod
    def equidistant(cls, width: int, height: int, fov: FieldOfView, border: str) -> "Scope":
        span = width if border == "none" else min(width, height)
        return cls(fov.camera(width, height, ((width - 1) / 2, (height - 1) / 2), span), border)

    @classmethod
    def random(cls, size: int, rng: np.random.Generator) -> "Scope":
        """Mostly 70 to 140 degrees across, with enough beyond to leave no cliff at either end."""
        border = str(rng.choice(BORDERS, p=[0.45, 0.2, 0.35]))
        degrees = rng.uniform(66, 144) if rng.random() < 0.9 else rng.uniform(35, 165)
        aspect = rng.choice([1, 1, 1, 5 / 4, 4 / 3, 16 / 9]) if border == "none" else 1
        height = round(size / aspect)
        half = np.radians(degrees) / 2
        # From equidistant toward a pinhole, whose radius is angle + angle^3 / 3 + ...
        bend = rng.uniform(-0.05, 0.3 if degrees < 115 else 0.05)
        focal = float(size / 2 / (half + bend * half**3))
        cx, cy = (np.array([size - 1, height - 1]) / 2 + rng.normal(0, 0.015 * size, 2)).tolist()
        lens = Lens("equidistant", (bend, 0.0, 0.0, 0.0))
        return cls(Camera(size, height, focal, focal, cx, cy, lens), border)

    @cached_property
    def content(self) -> Array:
        """The pixels that show tissue."""
        width, height = self.camera.width, self.camera.height
        centre = np.array([width - 1, height - 1]) / 2
        offsets = np.abs(pixel_grid(width, height) - centre) / (min(width, height) / 2)
        inside = np.isfinite(self._all_rays[..., 2])
        if not isinstance(self.border, str):
            return inside & self.border
        if self.border == "round":
            return inside & (length(offsets) <= 1)
        if self.border == "octagon":
            return inside & (offsets.max(axis=-1) <= 1) & (offsets.sum(axis=-1) <= 1.55)
        return inside

    @cached_property
    def rays(self) -> Array:
        """The unit rays of the content's pixels, as N x 3."""
        return self._all_rays[self.content]

    def spread(self, values: Array, fill: float) -> Array:
        """An image from one value for each of `rays`."""
        image = np.full(self.content.shape, fill, values.dtype)
        image[self.content] = values
        return image

    @cached_property
    def _all_rays(self) -> Array:
        return self.camera.rays().astype(np.float32)


def _usual_view(source: SeekableSource) -> ModelView:
    """Return the view that most frames have, since dark or odd ones may not show the border."""
    find_view, step = ViewFinder(32, kind="square_crop"), max(1, source.count // FRAMES_LOOKED_AT)
    votes: Counter[ModelView] = Counter()
    for frame in source.select(range(0, source.count, step)).read_all():
        if isinstance(frame, InputError):
            raise frame
        view, has_picture = find_view(frame.rgb, frame.calibration)
        votes[view] += has_picture
    if not votes.total():
        raise InputError(f"{source.path}: every frame is blank")
    return votes.most_common(1)[0][0]
