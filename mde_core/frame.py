"""The result for one frame."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mde_core.arrays import Array
from mde_core.camera import Camera
from mde_core.view import ModelView


@dataclass(frozen=True)
class Scale:
    factor: float = 1.0  # What the model's own depth was multiplied by.
    source: str = "model"
    note: str = ""  # Why poses that were given do not set it, or no longer do.


@dataclass(frozen=True, eq=False)
class DepthFrame:
    rgb: Array
    view: ModelView
    view_depth: Array  # On the view's grid.
    model_range: float
    refusal: str | None = None  # Why the frame has no depth.
    scale: Scale = Scale()

    @property
    def max_depth(self) -> float:
        return self.model_range * self.scale.factor

    def refused(self, reason: str) -> "DepthFrame":
        return replace(self, view_depth=np.full_like(self.view_depth, np.nan), refusal=reason)

    @property
    def camera(self) -> Camera | None:
        """The calibration in force for `depth`. Only a ViT can do without one."""
        return self.view.source if self.view.calibrated else None

    @cached_property
    def depth(self) -> Array:
        """H x W float32 metres along z: NaN for no answer, +Inf beyond the model's range."""
        return self.view.to_frame(self.view_depth, self.max_depth)
