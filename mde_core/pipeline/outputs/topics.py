"""What goes on each of the node's topics, live or into a bag."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from mde_core.io.messages import fields
from mde_core.io.messages.fields import Fields
from mde_core.io.messages.topics import DEPTH, GEOMETRY, INSTRUMENT_MASK, UNCERTAINTY
from mde_core.pipeline.outputs.cloud import point_cloud
from mde_core.pipeline.outputs.preview import preview
from mde_core.pipeline.pipeline import FrameResult
from mde_core.utils.arrays import Array
from mde_core.view.frame import DepthFrame
from mde_core.view.grid import DEFAULT_MAX_SIDE, Grid
from mde_core.view.recognition import Recognition


@dataclass(frozen=True)
class Style:
    invalid_as_zero: bool = False
    points_max_side: int = DEFAULT_MAX_SIDE
    rect_max_side: int = DEFAULT_MAX_SIDE
    preview_max_side: int = DEFAULT_MAX_SIDE

    def marked(self, depth: Array) -> Array:
        """Overwrite NaN and +Inf with 0 in the array itself, if that is asked for."""
        if self.invalid_as_zero:
            np.copyto(depth, 0, where=~np.isfinite(depth))
        return depth

    def shown(self, kept: Array | None) -> Array:
        """As `marked`, but on a copy, for an array that its frame caches."""
        assert kept is not None
        return self.marked(kept.copy()) if self.invalid_as_zero else kept


class FrameTopics:
    def __init__(self) -> None:
        self._reduced = lru_cache(maxsize=2)(Grid.reduced)
        self._rectified = lru_cache(maxsize=1)(Grid.rectified)

    def __call__(self, frame: DepthFrame, style: Style) -> dict[str, Callable[[], Fields]]:
        """How to compute each topic that this frame can fill, in the order of sending."""

        def depth_info() -> Fields:
            if frame.camera:
                return fields.camera_info(frame.camera)
            return fields.uncalibrated(*frame.rgb.shape[1::-1])

        def rect() -> Grid:
            return self._rectified(frame.view, style.rect_max_side)

        def reduced(max_side: int) -> Grid:
            return self._reduced(frame.view, max_side)

        makers = {
            "depth/camera_info": depth_info,
            DEPTH: lambda: fields.image(style.shown(frame.depth)),
            UNCERTAINTY: lambda: fields.image(style.shown(frame.uncertainty)),
            INSTRUMENT_MASK: lambda: fields.image(as_levels(frame.instrument_mask)),
            "points": lambda: fields.cloud(point_cloud(frame, reduced(style.points_max_side))),
            "rect/camera_info": lambda: fields.camera_info(rect().camera),
            "rect/image": lambda: fields.image(rect().colour(frame)),
            "rect/depth": lambda: fields.image(style.marked(rect().depth(frame))),
            "depth/preview": lambda: fields.image(preview(frame, reduced(style.preview_max_side))),
        }
        if frame.shape_deviation is None:
            del makers[UNCERTAINTY]
        if not frame.finds_instruments:
            del makers[INSTRUMENT_MASK]
        return {name: make for name, make in makers.items() if frame.camera or name not in GEOMETRY}


def as_levels(mask: Array | None) -> Array:
    """A mask as an image: 255 on it, and 0 elsewhere."""
    assert mask is not None
    return mask * np.uint8(255)


def status(result: FrameResult) -> Fields:
    """The message on `depth/status`."""
    recognised = _recognised(result.frame.recognition) if result.frame else {}
    if result.outcome != "answered" or result.frame is None:
        level = fields.ERROR if result.outcome == "failed" else fields.WARN
        outcome = {"outcome": result.outcome}
        return fields.diagnostics(DEPTH, level, result.rejection or "", outcome | recognised)
    scale = result.frame.scale
    values = {
        "outcome": "answered",
        "scale": round(scale.factor, 4),
        "scale_source": scale.source,
        "scale_note": scale.note,
        "latency_ms": f"{result.latency_ms:.2f}",
    }
    return fields.diagnostics(DEPTH, fields.OK, "answered", values | recognised)


def _recognised(recognition: Recognition | None) -> dict[str, object]:
    if recognition is None:
        return {}
    return {
        "screening_score": f"{recognition.screening_score:.3f}",
        "unfamiliarity": f"{recognition.unfamiliarity:.2f}",
        "familiar": str(recognition.is_familiar).lower(),
    }
