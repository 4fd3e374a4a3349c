"""What the user says about the picture, and where it lies in the frame."""

import re
from dataclasses import dataclass
from pathlib import Path

from mde_core.utils.arrays import Array, Rectangle
from mde_core.utils.errors import InputError
from mde_core.view.content.mask_file import read_mask

SCREENING_THRESHOLD = 0.5


@dataclass(frozen=True, eq=False)
class Framing:
    find_border: bool = True
    rectangle: Rectangle | None = None  # x, y, width, height: only this part is looked at.
    usable: Array | None = None  # False on text and picture-in-picture.
    screening: bool = True  # Whether pictures that do not look like an airway are refused.
    check_calibration: bool = True  # Whether those that do not fit their calibration are.
    screening_threshold: float = SCREENING_THRESHOLD  # The least score, for a model that gives one.

    def __post_init__(self) -> None:
        if not 0 <= self.screening_threshold <= 1:
            raise InputError(
                f"the screening threshold must be from 0 to 1, not {self.screening_threshold}"
            )

    @classmethod
    def parse(
        cls,
        crop: str = "auto",
        mask_file: str | Path | None = None,
        screening: bool = True,
        check_calibration: bool = True,
        screening_threshold: float = SCREENING_THRESHOLD,
    ) -> "Framing":
        """`crop` is `auto`, `none` or `x,y,width,height`. A mask is white on usable pixels."""
        usable = read_mask(Path(mask_file)) if mask_file else None
        checks = screening, check_calibration, screening_threshold
        if (word := str(crop).strip().lower()) in ("auto", "none"):
            return cls(word == "auto", None, usable, *checks)
        numbers = re.fullmatch(
            r"[\[(]?\s*" + r"[,\s]+".join(["([0-9]{1,9})"] * 4) + r"\s*[\])]?", word
        )
        if not numbers:
            raise InputError(f"crop must be auto, none or x,y,width,height in pixels, not {crop!r}")
        x, y, width, height = map(int, numbers.groups())
        if min(width, height) < 16:
            raise InputError(f"the crop {crop} is under 16 px wide or high")
        return cls(True, (x, y, width, height), usable, *checks)

    def window(self, width: int, height: int) -> Rectangle:
        """The ROI in a frame of this size, as x, y, width and height in pixels."""
        if self.usable is not None and self.usable.shape != (height, width):
            rows, columns = self.usable.shape
            raise InputError(f"the mask is {columns}x{rows} but the frame is {width}x{height}")
        x, y, across, down = self.rectangle or (0, 0, width, height)
        if x + across > width or y + down > height:
            raise InputError(f"the crop {x},{y},{across},{down} leaves the {width}x{height} frame")
        return x, y, across, down
