"""The result for one frame."""

from dataclasses import dataclass
from functools import cached_property

from mde_core.arrays import Array
from mde_core.camera import Camera
from mde_core.view import ModelView


@dataclass(frozen=True, eq=False)
class DepthFrame:
    rgb: Array
    view: ModelView
    view_depth: Array  # As the network gave it, on the view's grid.
    max_depth: float
    refusal: str | None = None  # Why the frame has no depth.

    @property
    def camera(self) -> Camera | None:
        """The calibration in force for `depth`. Only a ViT can do without one."""
        return self.view.source if self.view.calibrated else None

    @cached_property
    def depth(self) -> Array:
        """H x W float32 metres along z: NaN for no answer, +Inf beyond the model's range."""
        return self.view.to_frame(self.view_depth, self.max_depth)
