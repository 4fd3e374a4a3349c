"""A frame beside the CT's view from the pose found, which shows at a glance if they agree."""

from functools import lru_cache
from typing import TYPE_CHECKING

import cv2
import numpy as np

from mde_core.utils.arrays import Array
from mde_core.view.frame import DepthFrame
from mde_core.view.localization import Localization
from mde_core.view.model_view import ModelView

if TYPE_CHECKING:
    from mde_core.anatomy.ct import CtAirway

SIDE, CAST_SIDE = 256, 112  # Of each half, and of the grid of rays that is enlarged to it.
WALL_COLOUR = np.array([255, 222, 205])
CAPTION_HEIGHT = 22
STATE_COLOURS = {"tracking": (90, 220, 160), "searching": (200, 200, 200), "lost": (255, 140, 80)}


class CtView:
    def __init__(self, ct: "CtAirway") -> None:
        self._caster = ct.caster

    def __call__(self, frame: DepthFrame, found: Localization) -> Array:
        """Return RGB with a caption. The CT's half is black unless the frame is tracked."""
        x, y, width, height = frame.view.box
        size = _fitted(width, height, SIDE)
        shown = frame.shown[y : y + height, x : x + width]
        left = cv2.resize(shown, size, interpolation=cv2.INTER_AREA)
        right = np.zeros_like(left)
        if found.pose is not None:
            rendered = cv2.resize(self._rendered(frame.view, found.pose), size)
            right = cv2.copyTo(rendered, _outline(frame.view, size))
        caption = np.zeros((CAPTION_HEIGHT, 2 * size[0], 3), np.uint8)
        text = f"{found.state}  {found.airway.replace('_', ' ')}"
        font, colour = cv2.FONT_HERSHEY_SIMPLEX, STATE_COLOURS[found.state]
        cv2.putText(caption, text, (6, 16), font, 0.5, colour, 1, cv2.LINE_AA)
        return np.vstack([np.hstack([left, right]), caption])

    def _rendered(self, view: ModelView, pose: Array) -> Array:
        """The wall under a lamp at the camera, exposed as a scope would."""
        inside, rays = _rays(view)
        rays = (rays @ pose[:3, :3].T).astype(np.float32)
        hits = self._caster.cast(pose[:3, 3], rays)
        normals, ranges = hits.normal, hits.distance
        light = (0.15 + np.abs((normals * rays).sum(axis=1))) / np.maximum(ranges, 1e-4) ** 2
        light /= light + 0.8 * np.median(light) + 1e-9
        picture = np.zeros((*inside.shape, 3), np.uint8)
        picture[inside] = light[:, None] ** 0.7 * WALL_COLOUR
        return picture


def _fitted(width: int, height: int, side: int) -> tuple[int, int]:
    longest = max(width, height)
    return max(round(width * side / longest), 1), max(round(height * side / longest), 1)


def _outline(view: ModelView, size: tuple[int, int]) -> Array:
    x, y, width, height = view.box
    outline = view.outline[y : y + height, x : x + width].view(np.uint8)
    return np.asarray(cv2.resize(outline, size, interpolation=cv2.INTER_NEAREST_EXACT))


@lru_cache(maxsize=1)
def _rays(view: ModelView) -> tuple[Array, Array]:
    """The mask of the picture on a small grid over its box, and the N x 3 rays inside it."""
    size = _fitted(*view.box[2:], CAST_SIDE)
    rays = view.source.cropped(*view.box).resized(*size).rays()
    # With a margin, so that the enlarged picture reaches the border.
    inside = cv2.dilate(_outline(view, size), np.ones((3, 3), np.uint8)).view(bool)
    inside &= np.isfinite(rays).all(axis=-1)
    return inside, rays[inside]
