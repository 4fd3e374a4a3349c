"""What video processors draw around and over the scope's picture."""

import cv2
import numpy as np


def _write(canvas, colour=(255, 255, 255), x=0.03, top=0.1):
    height, width = canvas.shape[:2]
    for row, text in enumerate(("SAMPLE, A.", "ID 0000001", "1970-01-01")):
        place = (round(x * width), round((top + 0.07 * row) * height))
        size = height / 650
        cv2.putText(canvas, text, place, cv2.FONT_HERSHEY_SIMPLEX, size, colour, 1 + height // 400)


def _ramp(shape, first, last, share):
    return (np.array(first) + np.subtract(last, first) * share[..., None]) * np.ones(shape)


def backdrop(kind, width, height):
    shape = (height, width, 3)
    y, x = np.mgrid[:height, :width] / np.reshape((height, width), (2, 1, 1))
    name, _, text = kind.partition(" with ")
    canvas = {
        "black": lambda: np.zeros(shape),
        "two blacks": lambda: 16.0 * (abs(x - 0.5) < 0.47)[..., None] * np.ones(shape),
        "nested blacks": lambda: _ramp(shape, 0, 20, np.maximum(abs(x - 0.5), abs(y - 0.5)) < 0.48),
        "black row": lambda: 16.0 * (y > 0)[..., None] * np.ones(shape),
        "grey": lambda: np.full(shape, 60.0),
        "light grey": lambda: np.full(shape, 128.0),
        "white": lambda: np.full(shape, 255.0),
        "blue": lambda: np.full(shape, (20.0, 40, 130)),
        "blue panel": lambda: _ramp(shape, (0, 0, 0), (20, 50, 160), x < 0.3),
        "gradient": lambda: _ramp(shape, (10, 20, 50), (70, 110, 200), y),
        "radial gradient": lambda: _ramp(shape, (60, 90, 150), 0, np.hypot(x - 0.5, y - 0.5)),
        "grey gradient": lambda: _ramp(shape, 0, 140, (x + y) / 2),
        "noisy grey": lambda: np.random.default_rng(0).normal(70, 3, shape),
    }[name]().astype(np.uint8)
    if text:
        colour = (0, 0, 0) if name == "white" else (255, 255, 255)
        _write(canvas, colour, *{"text": (0.03, 0.1), "text that touches": (0.255, 0.45)}[text])
    return canvas


def laid_on(kind, picture, inside):
    """A 16:9 frame with the square picture to the right of its middle, and the picture's mask."""
    side = len(picture)
    canvas, mask = backdrop(kind, side * 16 // 9, side), np.zeros((side, side * 16 // 9), bool)
    window = np.s_[:, side * 7 // 10 : side * 7 // 10 + side]
    canvas[window][inside], mask[window] = picture[inside], inside
    return canvas, mask


def outline(kind, side):
    x, y = abs(np.mgrid[:side, :side] - (side - 1) / 2) / (side / 2)
    return {
        "circle": np.hypot(x, y) < 0.94,
        "octagon": (np.maximum(x, y) < 0.92) & (x + y < 1.45),
        "box": np.maximum(x, y) < 0.92,
    }[kind]


def with_inset(rgb, other, box, framed):
    """Also returns the pixels that it covers."""
    x, y, width, height = box
    rgb, covered = rgb.copy(), np.zeros(rgb.shape[:2], bool)
    rgb[y : y + height, x : x + width] = cv2.resize(other, (width, height))
    if framed:
        cv2.rectangle(rgb, (x + 1, y + 1), (x + width - 2, y + height - 2), (255, 255, 255), 2)
    covered[y : y + height, x : x + width] = True
    return rgb, covered


def as_jpeg(rgb, quality=88):
    return cv2.imdecode(cv2.imencode(".jpg", rgb, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], 1)


def tissue(side, seed=0):
    """A mottled wall around a lumen, which differs from seed to seed."""
    rng = np.random.default_rng(seed)
    y, x = np.mgrid[:side, :side] / side - rng.uniform(0.35, 0.65, (2, 1, 1))
    mottle = sum(
        cv2.resize(rng.normal(0, 0.05, (n, n)), (side, side), interpolation=cv2.INTER_CUBIC)
        for n in (6, 20)
    )
    light = (0.12 + 0.75 * np.tanh(3.5 * np.hypot(x, y)) ** 2) * (1 + mottle)
    rgb = light[..., None] * (240, 150, 135) + rng.normal(0, 1.5, (side, side, 3))
    return rgb.clip(0, 255).astype(np.uint8)
