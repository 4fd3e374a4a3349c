"""Pictures of things that are no airway, as N x SIDE x SIDE x 3 uint8."""

import cv2
import numpy as np
from skimage import data

from mde_core.utils.arrays import Array

SIDE, SCENES = 256, 600
# These come inside scikit-image, and are CC0 or in the public domain. Some count more than once.
PHOTOGRAPHS = [
    *["astronaut"] * 4,
    *["camera", "chelsea", "coffee", "rocket"] * 2,
    *["brick", "clock", "coins", "grass", "gravel", "text"],
]
SKIN = np.array([235, 180, 150])
DRAPES = np.array([[70, 140, 190], [60, 150, 130], [225, 225, 230]])


def photographs() -> Array:
    pictures = [np.atleast_3d(getattr(data, name)()) * np.ones(3, np.uint8) for name in PHOTOGRAPHS]
    return np.stack([cv2.resize(p, (SIDE, SIDE), interpolation=cv2.INTER_AREA) for p in pictures])


def drawn_scenes() -> Array:
    """Rooms as heaps of shapes and writing, and drapes, with hands or faces in front of some."""
    rng = np.random.default_rng(0)
    return np.stack([_scene(rng) for _ in range(SCENES)])


def _scene(rng: np.random.Generator) -> Array:
    picture = _room(rng) if rng.random() < 0.7 else _drape(rng)
    for draw in (_hand, _face):
        if rng.random() < 0.25:
            draw(picture, rng)
    light = np.exp(
        rng.uniform(0, 0.4) * _noise(3, 3, rng) + rng.uniform(0, 0.08) * _noise(90, 90, rng)
    )
    return np.asarray((picture * light).clip(0, 255), np.uint8)


def _noise(across: int, down: int, rng: np.random.Generator) -> Array:
    coarse = rng.standard_normal((down, across), np.float32)
    return cv2.resize(coarse, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)[..., None]


def _room(rng: np.random.Generator) -> Array:
    colourful, brightest = rng.uniform(5, 70), rng.uniform(90, 255)

    def colour() -> list[float]:
        return list((rng.uniform(0, brightest) + rng.normal(0, colourful, 3)).clip(0, 255))

    picture, turn = np.full((SIDE, SIDE, 3), colour(), np.uint8), rng.uniform(0, 90)
    for size in np.sort(8 / rng.uniform(0.04, 1, rng.integers(6, 120)))[::-1]:
        x, y = rng.integers(0, SIDE, 2).tolist()
        box = (x, y), (size, size * np.exp(rng.normal(0, 1))), turn + rng.normal(0, 12)
        if (kind := rng.random()) < 0.6:
            cv2.fillPoly(picture, [cv2.boxPoints(box).astype(np.int32)], colour(), cv2.LINE_AA)
        elif kind < 0.9:
            cv2.ellipse(picture, box, colour(), -1, cv2.LINE_AA)
        else:
            words = rng.integers(48, 123, 9, np.uint8).tobytes().decode()
            cv2.putText(picture, words, (x, y), 0, rng.uniform(0.3, 1.2), colour(), 2, cv2.LINE_AA)
    return picture


def _drape(rng: np.random.Generator) -> Array:
    folds = np.abs(_noise(int(rng.integers(5, 16)), 3, rng) + 0.3 * _noise(12, 12, rng))
    cloth = rng.choice(DRAPES) * (0.45 + 0.5 * np.tanh(folds * rng.uniform(0.5, 3)))
    return np.asarray(cloth, np.uint8)


def _hand(picture: Array, rng: np.random.Generator) -> None:
    colour = (SKIN if rng.random() < 0.6 else rng.choice(DRAPES)) * rng.uniform(0.4, 1)
    palm, width = rng.uniform(0, SIDE, 2), int(rng.uniform(14, 50))
    towards = np.arctan2(*(SIDE / 2 - palm)[::-1])
    for bearing in towards + np.arange(-2, 3) * rng.uniform(0.18, 0.4):
        tip = palm + width * rng.uniform(4, 6) * np.array([np.cos(bearing), np.sin(bearing)])
        ends = palm.astype(int).tolist(), tip.astype(int).tolist()
        for share in np.linspace(1, 0.2, 6):
            shade = (colour * np.sqrt(1.2 - share**2).clip(0, 1)).tolist()
            cv2.line(picture, ends[0], ends[1], shade, int(width * share), cv2.LINE_AA)


def _face(picture: Array, rng: np.random.Generator) -> None:
    (x, y), size = rng.uniform(0.3, 0.7, 2) * SIDE, rng.uniform(60, 220)
    skin, dark = SKIN * rng.uniform(0.35, 1), np.full(3, rng.uniform(10, 70))
    parts = [(0.0, -0.15, 1.1, 1.2, dark), (0, 0, 1, 1.3, skin), (0, 0.15, 0.2, 0.1, 0.7 * skin)]
    parts.append((0, 0.35, 0.4, rng.uniform(0.05, 0.2), skin * (0.8, 0.45, 0.5)))
    for side in (-0.22, 0.22):
        parts += [(side, -0.12, 0.2, 0.09, 0.5 * skin + 110), (side, -0.12, 0.09, 0.09, dark)]
        parts.append((side, -0.25, 0.26, 0.04, dark))
    for right, down, width, height, colour in parts:
        box = (x + right * size, y + down * size), (width * size, height * size), 0.0
        cv2.ellipse(picture, box, colour.tolist(), -1, cv2.LINE_AA)
