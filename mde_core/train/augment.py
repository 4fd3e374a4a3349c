"""Changes to one record of `Samples`, in place, that keep it consistent with a real camera."""

from collections.abc import Callable

import cv2
import numpy as np

from mde_core.arrays import Array

Augmentation = Callable[[Array, np.random.Generator], None]


def mirror(record: Array, rng: np.random.Generator) -> None:
    """One of the square's eight symmetries. Angles still grow to the right and downward."""
    # OpenCV moves pixels faster than NumPy, but knows neither float16 nor bool.
    planes = record["image"], record["depth"].view(np.uint16), record["valid"].view(np.uint8)
    angles = record["angles"]
    if rng.random() < 0.5:
        angles[:] = angles[::-1].copy()
        for plane in planes:
            plane[:] = cv2.transpose(plane)
    for axis, flip_code in ((0, 1), (1, 0)):
        if rng.random() < 0.5:
            angles[axis] = -angles[axis, ::-1]
            for plane in planes:
                plane[:] = cv2.flip(plane, flip_code)


def across_scopes(record: Array, rng: np.random.Generator) -> None:
    """For a model that must serve scopes and phantoms of any colour."""
    mirror(record, rng)
    record["image"][:] = _recoloured(record["image"], rng)
    if rng.random() < 0.1:
        # As a mask file hides on-screen text.
        side = len(record["valid"])
        (x, y), (width, height) = rng.integers(0, side, 2), rng.integers(2, side // 3, 2)
        record["valid"][y : y + height, x : x + width] = False


def as_in_paper(record: Array, rng: np.random.Generator) -> None:
    """Quarter turns and flips, and each of six faults one time in ten."""
    mirror(record, rng)
    image = record["image"]
    for fault in (_blur, _median_blur, _defocus, _fog, _gamma, _contrast):
        if rng.random() < 0.1:
            image[:] = cv2.copyTo(fault(image, rng.random()), record["valid"].view(np.uint8))


AUGMENTATIONS: dict[str, Augmentation] = {"scopes": across_scopes, "paper": as_in_paper}


def _pixels(image: Array, at_518: float) -> float:
    return at_518 * len(image) / 518


def _blur(image: Array, strength: float) -> Array:
    return cv2.GaussianBlur(image, (0, 0), _pixels(image, 0.5 + 2.5 * strength))


def _median_blur(image: Array, strength: float) -> Array:
    return cv2.medianBlur(image, 1 + 2 * max(1, round(_pixels(image, 7 * strength))))


def _defocus(image: Array, strength: float) -> Array:
    side = 1 + 2 * max(1, round(_pixels(image, 3 + 7 * strength)))
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))
    return cv2.filter2D(image, -1, disc / disc.sum())


def _fog(image: Array, strength: float) -> Array:
    veil = 0.05 + 0.25 * strength
    return _curved(_blur(image, strength / 2), lambda level: level + veil * (1 - level))


def _gamma(image: Array, strength: float) -> Array:
    return _curved(image, lambda level: level ** (0.8 + 0.4 * strength))


def _contrast(image: Array, strength: float) -> Array:
    return _curved(image, lambda level: 0.5 + (level - 0.5) * (0.8 + 0.4 * strength))


def _curved(image: Array, curve: Callable[[Array], Array]) -> Array:
    return cv2.LUT(image, np.rint(255 * curve(np.arange(256) / 255).clip(0, 1)).astype(np.uint8))


def _recoloured(image: Array, rng: np.random.Generator) -> Array:
    saturation = 0.0 if rng.random() < 0.03 else rng.uniform(0.6, 1.3)
    mixing = saturation * np.eye(3) + (1 - saturation) / 3
    if rng.random() < 0.15:
        # Phantoms come in any colour.
        mixing = mixing[rng.permutation(3)]
    gains = np.exp(rng.normal(0, 0.12) + rng.normal(0, 0.06, (3, 1)))
    gamma = np.exp(rng.normal(0, 0.1))
    image = _curved(cv2.transform(image, mixing * gains), lambda level: level**gamma)
    if rng.random() < 0.35:
        # From softer than the render to as crisp as a large frame scaled down.
        sharpening = rng.uniform(-1, 1)
        image = cv2.addWeighted(
            image, 1 + sharpening, cv2.GaussianBlur(image, (3, 3), 0), -sharpening, 0
        )
    return image
