"""The result for one frame."""

from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from mde_core.geometry.camera import Camera
from mde_core.geometry.pose import Tracking
from mde_core.geometry.warp import DepthWarp
from mde_core.utils.arrays import Array
from mde_core.view.localization import Localization
from mde_core.view.model_view import ModelView
from mde_core.view.recognition import Recognition

ON_INSTRUMENT = 0.5  # A probability.


@dataclass(frozen=True)
class Scale:
    """Where the metric scale of a frame's depth comes from."""

    factor: float = 1.0  # What the model's own depth was multiplied by.
    source: str = "model"  # Or "pose", or "ct".
    note: str = ""  # What else was applied, and why a CT or poses that were given do not set it.
    deviation: float | None = None  # Of the logarithm of the depth's scale, if that is known.
    problem: str = ""  # The part of the note that says why given poses do not set the scale.


@dataclass(frozen=True, eq=False)
class DepthFrame:
    """Depth on the network's grid. The full-size `depth` is computed when it is first used."""

    rgb: Array
    view: ModelView
    view_depth: Array  # In metres, on the view's grid.
    model_range: float  # The farthest depth that the model gives, in metres.
    refusal: str | None = None  # Why the frame has no depth.
    scale: Scale = Scale()
    shape_deviation: Array | None = None  # Of log depth on the view's grid, were its scale right.
    recognition: Recognition | None = None  # If the model has that head, and saw the frame.
    finds_instruments: bool = False
    localization: Localization | None = None  # If the estimator has a CT.
    # The camera's pose as the video shows it, if the odometry ran. A new world has a new name.
    odometry: Tracking | None = None
    view_rgb: Array | None = None  # `rgb` on the view's grid, as the network saw it.

    @property
    def max_depth(self) -> float:
        return self.model_range * self.scale.factor

    def rescaled(self, scale: Scale) -> "DepthFrame":
        """Return the frame with its present depth multiplied by `scale.factor`."""
        depth = self.view_depth * np.float32(scale.factor)
        total = replace(scale, factor=self.scale.factor * scale.factor)
        return replace(self, view_depth=depth, scale=total)

    def refused(self, reason: str) -> "DepthFrame":
        return replace(self, view_depth=np.full_like(self.view_depth, np.nan), refusal=reason)

    @property
    def shown(self) -> Array:
        """The frame as it may be shown: black outside the picture, and all black if refused.

        Text beside the picture may name the patient, and a refused frame may show the room.
        """
        if self.refusal:
            return np.zeros_like(self.rgb)
        return cv2.copyTo(self.rgb, self.view.picture.view(np.uint8))

    @property
    def camera(self) -> Camera | None:
        """The calibration in force for `depth`. Only a ViT can do without one."""
        return self.view.source if self.view.calibrated else None

    @cached_property
    def depth(self) -> Array:
        """H x W float32 metres along z: NaN for no answer, +Inf beyond the model's range."""
        return self.write_depth()

    @cached_property
    def uncertainty(self) -> Array | None:
        """One standard deviation of `depth`, in metres, or None if the model gives none.

        It is NaN and +Inf where `depth` is.
        """
        return None if self.shape_deviation is None else self.write_uncertainty()

    @property
    def view_uncertainty(self) -> Array:
        """`uncertainty` on the view's grid, or NaN if the model gives none."""
        if self.shape_deviation is None:
            return np.full_like(self.view_depth, np.nan)
        share = np.hypot(self.shape_deviation, np.float32(self.scale.deviation or 0))
        return np.asarray(self.view_depth * share)

    @cached_property
    def instrument_mask(self) -> Array | None:
        """H x W bool, true on a tool or a tube, or None if the model does not find them."""
        return self.instrument_on(self.view.to_frame) if self.finds_instruments else None

    @cached_property
    def view_instrument(self) -> Array | None:
        """The mask of instruments on the view's grid, or None if there are none to be seen."""
        if self.recognition is None or self.refusal:
            return None
        mask = (self.recognition.instrument > ON_INSTRUMENT) & self.view.from_frame.valid
        return mask if mask.any() else None

    def instrument_on(self, warp: DepthWarp) -> Array:
        """The mask of instruments on the grid that `warp` leads to from the view."""
        if self.recognition is None or self.view_instrument is None:
            return np.zeros(warp.shape, bool)
        return np.asarray(warp(self.recognition.instrument, np.inf) > ON_INSTRUMENT)

    @cached_property
    def view_wall(self) -> Array:
        """`view_depth` for fitting or fusing the wall: NaN on instruments and on their rims."""
        if self.view_instrument is None:
            return self.view_depth
        # The network's depth ramps across a tool's edge.
        near = cv2.dilate(self.view_instrument.view(np.uint8), np.ones((5, 5), np.uint8))
        return np.where(near, np.float32(np.nan), self.view_depth)

    def write_uncertainty(self, out: Array | None = None) -> Array:
        """Compute `uncertainty`, into `out` if that holds an earlier result for this view."""
        out = self.view.to_frame(self.view_uncertainty, np.inf, out)
        if (self.view_depth > self.max_depth).any():
            np.copyto(out, np.inf, where=self.depth == np.inf)
        return out

    def write_depth(self, out: Array | None = None) -> Array:
        """Compute `depth`, into `out` if that holds an earlier result for this view."""
        return self.view.to_frame(self.view_depth, self.max_depth, out)
