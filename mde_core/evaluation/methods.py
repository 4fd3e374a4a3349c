"""What an evaluation compares: models, and depth that was recorded in a bag."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

import cv2
import numpy as np

from mde_core.geometry.camera import Camera
from mde_core.io.sources.source import Input, InputFrame
from mde_core.pipeline.estimator import DepthEstimator
from mde_core.pipeline.playback import Playback
from mde_core.utils.arrays import Array
from mde_core.utils.errors import InputError
from mde_core.view.content.framing import Framing
from mde_core.view.finder import picture_finder
from mde_core.view.frame import Scale


@dataclass(frozen=True)
class Attempt:
    outcome: str  # As on `depth/status`.
    depth: Array | None = None  # None if the frame was skipped, which is no error of depth.
    picture: Array | None = None  # The pixels inside the scope's border.
    latency_ms: float = np.nan
    rejection: str | None = None
    scale: Scale = field(default_factory=lambda: Scale(np.nan, ""))
    camera: Camera | None = None
    uncertainty: Array | None = None  # Only where there is a truth to hold it to.


class Contender(Protocol):
    name: str
    description: str

    def start(self, source: Input) -> Callable[[InputFrame], Attempt]: ...


class Model:
    def __init__(self, name: str, estimator: DepthEstimator) -> None:
        self.name, self.description, self._estimator = name, estimator.describe(), estimator

    def start(self, source: Input) -> Callable[[InputFrame], Attempt]:
        if source.is_bag and "image" not in source.topics:
            raise InputError(f"{source.path} has no image topic, so only --recorded can be scored")
        playback = Playback(self._estimator, source)

        def attempt(item: InputFrame) -> Attempt:
            answer = playback(item)
            if answer.frame is None:
                nothing = np.full(item.rgb.shape[:2], np.nan, np.float32)
                return Attempt(answer.outcome, nothing, rejection=answer.rejection)
            latency_ms = np.nan if answer.rejection else answer.latency_ms
            depth, picture = answer.frame.depth, answer.frame.view.picture
            return Attempt(
                answer.outcome,
                depth,
                picture,
                latency_ms,
                answer.rejection,
                answer.frame.scale,
                answer.frame.camera,
                answer.frame.uncertainty if item.truth else None,
            )

        return attempt


class Recorded:
    name, description = "recorded", "depth as it was recorded in the bag"

    def __init__(self, framing: Framing) -> None:
        self._framing = framing

    def start(self, source: Input) -> Callable[[InputFrame], Attempt]:
        find_picture = picture_finder(self._framing)

        def attempt(item: InputFrame) -> Attempt:
            if item.recorded is None:
                return Attempt("skipped", rejection="no depth was recorded for the frame")
            depth = on_grid(item.recorded, item.rgb.shape, f"{source.path}: depth and image")
            picture = find_picture(item.rgb)
            if np.isnan(depth).all():
                return Attempt("refused", depth, picture, rejection="the recorded depth is empty")
            # Only a bag that was recorded live tells how long the node took.
            after = item.recorded_after
            return Attempt(
                "answered", depth, picture, after * 1e3 if after and after > 0 else np.nan
            )

        return attempt


def on_grid(values: Array, shape: tuple[int, ...], what: str) -> Array:
    """The same picture at another size. No value is blended across an edge."""
    (rows, columns), (height, width) = values.shape, shape[:2]
    if (rows, columns) == (height, width):
        return values
    if abs(columns * height - rows * width) > max(rows, columns, height, width):
        raise InputError(f"{what} differ in aspect ratio: {columns}x{rows} and {width}x{height}")
    stored = values.view(np.uint8) if values.dtype == bool else values
    resized = cv2.resize(stored, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
    return resized.view(values.dtype)
