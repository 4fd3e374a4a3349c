"""Augmentation that keeps image, rays and depth consistent with a real camera."""

import cv2
import numpy as np

from mde_core.arrays import Array


def augment(image: Array, rays: Array, depth: Array, rng: np.random.Generator) -> None:
    """Change one sample in place."""
    _mirror(image, rays, depth, rng)
    image[:] = _recoloured(image, rng)
    if rng.random() < 0.1:
        # As a mask file hides on-screen text.
        side = len(depth)
        (x, y), (width, height) = rng.integers(0, side, 2), rng.integers(2, side // 3, 2)
        rays[2, y : y + height, x : x + width] = 0


def _mirror(image: Array, rays: Array, depth: Array, rng: np.random.Generator) -> None:
    """One of the square's eight symmetries. Angles still grow to the right and downward."""
    if rng.random() < 0.5:
        image[:], depth[:] = cv2.transpose(image), cv2.transpose(depth)
        rays[:] = rays[[1, 0, 2]].transpose(0, 2, 1)
    for angle, flip_code in ((0, 1), (1, 0)):
        if rng.random() < 0.5:
            for plane in (image, depth, *rays):
                plane[:] = cv2.flip(plane, flip_code)
            rays[angle] *= -1


def _recoloured(image: Array, rng: np.random.Generator) -> Array:
    saturation = 0.0 if rng.random() < 0.03 else rng.uniform(0.6, 1.3)
    mixing = saturation * np.eye(3) + (1 - saturation) / 3
    if rng.random() < 0.15:
        # Phantoms come in any colour.
        mixing = mixing[rng.permutation(3)]
    gains = np.exp(rng.normal(0, 0.12) + rng.normal(0, 0.06, (3, 1)))
    curve = 255 * (np.arange(256) / 255) ** np.exp(rng.normal(0, 0.1))
    image = cv2.LUT(cv2.transform(image, mixing * gains), np.rint(curve).astype(np.uint8))
    if rng.random() < 0.35:
        # From softer than the render to as crisp as a large frame scaled down.
        sharpening = rng.uniform(-1, 1)
        image = cv2.addWeighted(
            image, 1 + sharpening, cv2.GaussianBlur(image, (3, 3), 0), -sharpening, 0
        )
    return image
