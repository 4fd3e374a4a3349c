"""Videos of calibration boards, ray-cast through a known lens."""

import cv2
import numpy as np

from mde_core.utils.arrays import pixel_grid

SQUARE = 64  # Pixels in the board's picture.


def printed(columns=11, rows=8, family=None, marker_share=0.72, white_first=False):
    """A checkerboard with a margin of one square, and with markers if a family is named."""
    sheet = np.full(((rows + 2) * SQUARE, (columns + 2) * SQUARE), 255, np.uint8)
    side, number = round(marker_share * SQUARE / 2) * 2, 0
    for row, column in np.ndindex(rows, columns):
        square = sheet[(row + 1) * SQUARE :, (column + 1) * SQUARE :][:SQUARE, :SQUARE]
        if (row + column) % 2 == white_first:
            square[:] = 0
        elif family:
            dictionary = cv2.aruco.getPredefinedDictionary(getattr(cv2.aruco, family))
            draw = getattr(cv2.aruco, "generateImageMarker", None) or cv2.aruco.drawMarker
            inset = (SQUARE - side) // 2
            square[inset:-inset, inset:-inset] = draw(dictionary, number, side)
            number += 1
    return cv2.GaussianBlur(sheet, (0, 0), 0.8)


def filmed(sheet, camera, count, picture=None, tilt=30, sweep=0.6, fill=0.6, seed=0, sag=0):
    """`sweep` is how far off centre the board goes, and `fill` its size, as shares of the view."""
    rng = np.random.default_rng(seed)
    size = np.array([camera.width, camera.height])
    rays = np.nan_to_num(camera.resized(*2 * size).rays()).astype(np.float32)
    falloff = 0.55 + 0.45 * np.clip(rays[::2, ::2, 2], 0, 1) ** 2
    reach = size / 2 if picture is None else np.array(cv2.boundingRect(np.uint8(picture))[2:]) / 2
    for _ in range(count):
        aim = camera.unproject(size / 2 + sweep * reach * rng.uniform(-1, 1, 2))
        facing = np.cross((0, 0, 1), aim) * bool(tilt)
        lean = np.radians([*rng.uniform(-tilt, tilt, 2), rng.uniform(-30, 30)])
        turn = cv2.Rodrigues(facing)[0] @ cv2.Rodrigues(lean)[0]
        distance = sheet.shape[1] * camera.fx / (2 * reach[0] * fill) * rng.uniform(0.85, 1.15)
        eye, along = np.float32(-distance * aim @ turn), rays @ np.float32(turn)
        way = -eye[2] / np.maximum(along[..., 2:], 1e-3)
        for _ in range(3 * bool(sag)):  # A cylinder, `sag` of the sheet's width deep.
            across = (eye[0] + way * along[..., :1]).clip(-sheet.shape[1], sheet.shape[1])
            way = (4 * sag * across**2 / sheet.shape[1] - eye[2]) / np.maximum(along[..., 2:], 1e-3)
        table = eye[:2] + way * along[..., :2] + np.float32(sheet.shape[::-1]) / 2
        fine = cv2.remap(sheet, table.clip(-9, 3e4), None, cv2.INTER_LINEAR, borderValue=140)
        grey = cv2.GaussianBlur(cv2.resize(fine, size, interpolation=cv2.INTER_AREA), (0, 0), 0.7)
        grey = (25 + 0.8 * grey) * falloff + 2 * rng.standard_normal(grey.shape, np.float32)
        grey = grey.clip(0, 255).astype(np.uint8) * (True if picture is None else picture)
        yield cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB)


def ray_error(found, true, picture=None):
    """The degrees between their rays that 90% of the picture is within."""
    pixels = pixel_grid(true.width, true.height)[... if picture is None else picture]
    pixels = pixels.reshape(-1, 2)[::37]
    gaps = np.linalg.norm(found.unproject(pixels) - true.unproject(pixels), axis=-1)
    return np.degrees(np.quantile(np.nan_to_num(gaps, nan=1), 0.9))
