"""A picture of the CT's airway with the scope's path in it, for people with no RViz."""

import cv2
import numpy as np

from mde_core.pipeline.outputs.cloud import BACKGROUND
from mde_core.utils.arrays import Array, normalized

SUBPIXEL_BITS = 4
WHITE = (255, 255, 255)


def draw_tree(parts: list[tuple[Array, Array]], path: Array, size: int) -> Array:
    """The airway from the front, with a dot at the path's end. Lengths are LPS metres.

    Each part is N x 3 x 3 triangles and their RGB colour, and the path is M x 3.
    """
    picture = np.full((size, size, 3), BACKGROUND, np.uint8)
    triangles = np.concatenate([each for each, _ in parts])
    colours = np.concatenate([np.tile(colour, (len(each), 1)) for each, colour in parts])
    normals = normalized(np.cross(*(triangles[:, 1:] - triangles[:, :1]).swapaxes(0, 1)))
    colours = colours * (0.35 + 0.4 * np.abs(normals[:, 1:2]))
    low, high = triangles[..., ::2].min(axis=(0, 1)), triangles[..., ::2].max(axis=(0, 1))
    zoom = 0.94 * size / (high - low).max() * np.array([1, -1])

    def pixels(points: Array) -> Array:
        flat = (points[..., ::2] - (low + high) / 2) * zoom + size / 2
        return np.asarray(np.rint(flat * 2**SUBPIXEL_BITS), np.int32)

    corners = pixels(triangles)
    for index in np.argsort(-triangles[:, :, 1].mean(axis=1)):
        cv2.fillConvexPoly(picture, corners[index], colours[index].tolist(), shift=SUBPIXEL_BITS)
    if len(path):
        line, style = pixels(path), (cv2.LINE_AA, SUBPIXEL_BITS)
        cv2.polylines(picture, [line], False, WHITE, 1, *style)
        cv2.circle(picture, tuple(line[-1].tolist()), 4 << SUBPIXEL_BITS, WHITE, -1, *style)
    return picture
