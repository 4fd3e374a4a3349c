"""Chooses the frames of a video that are worth learning from."""

from collections import Counter, deque
from dataclasses import dataclass

import cv2
import numpy as np

from mde_core.utils.arrays import Array, Rectangle

SIDE = 192  # Frames are judged at this size, where sensor noise has mostly averaged out.
BLURRED = 0.6  # The share of the video's good sharpness below which a frame is blurred.
REPEATED = 2.5  # The mean difference of two thumbnails, in 8-bit levels.
REMEMBERED = 64
BORDER_SLACK = 0.02
SAME_BORDER = ("kept", "blurred", "thinned out", "repeated")  # Verdicts.


@dataclass(frozen=True)
class FrameFeatures:
    """What selection needs of a frame: its picture's box, its sharpness and a 16 px thumbnail."""

    box: Rectangle
    sharpness: float
    thumbnail: Array
    pixels: int  # How many were judged, which tells frames with other parts hidden apart.

    @classmethod
    def of(cls, image: Array, valid: Array, box: Rectangle) -> "FrameFeatures":
        grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32)
        fine, middle, coarse = (cv2.GaussianBlur(grey, (0, 0), sigma) for sigma in (0.7, 1.5, 4))
        inner = cv2.erode(valid.view(np.uint8), np.ones((21, 21), np.uint8))
        # Fine detail over coarse detail depends on focus, and little on what is in view.
        detail = cv2.norm(fine, middle, cv2.NORM_L2, inner)
        sharpness = detail / (cv2.norm(middle, coarse, cv2.NORM_L2, inner) + 1e-6)
        thumbnail = cv2.resize(grey, (16, 16), interpolation=cv2.INTER_AREA).astype(np.uint8)
        return cls(box, sharpness, thumbnail, cv2.countNonZero(inner))


def select_frames(frames: list[FrameFeatures | None], every: int) -> tuple[list[str], Rectangle]:
    """Each frame's verdict, and the video's usual box. None stands for a blank frame."""
    box = Counter(features.box for features in frames if features).most_common(1)[0][0]
    verdicts = ["with another border" if features else "blank" for features in frames]
    framed = {
        index: features
        for index, features in enumerate(frames)
        if features
        and np.abs(np.subtract(features.box, box)).max() <= 1 + BORDER_SLACK * min(box[2:])
    }
    # Text that has not been found yet is sharper than any tissue.
    usual = Counter(each.pixels for each in framed.values()).most_common(1)[0][0]
    good = np.percentile([each.sharpness for each in framed.values() if each.pixels == usual], 75)
    recent: deque[Array] = deque(maxlen=REMEMBERED)
    for index, features in framed.items():
        first = index - index % every
        competing = (framed[n].sharpness for n in range(first, first + every) if n in framed)
        if features.sharpness < BLURRED * good:
            verdicts[index] = "blurred"
        elif any(sharpness > features.sharpness for sharpness in competing):
            verdicts[index] = "thinned out"
        elif recent and np.abs(np.array(recent) - features.thumbnail).mean((1, 2)).min() < REPEATED:
            verdicts[index] = "repeated"
        else:
            verdicts[index] = "kept"
            recent.append(features.thumbnail.astype(np.int16))
    return verdicts, box
