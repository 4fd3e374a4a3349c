"""The methods that an evaluation compares: models, and depth that was recorded in a bag."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from mde_core.io.sources.labels import on_grid
from mde_core.io.sources.source import FrameSource, InputFrame, file_for
from mde_core.pipeline.ct_scaler import CtScaler, read_ct
from mde_core.pipeline.estimator import DepthEstimator
from mde_core.pipeline.outputs.localization import localization_of
from mde_core.pipeline.pipeline import Outcome
from mde_core.pipeline.playback import Playback
from mde_core.utils.arrays import Array
from mde_core.utils.errors import InputError
from mde_core.view.content.framing import Framing
from mde_core.view.finder import picture_finder
from mde_core.view.frame import DepthFrame, Scale
from mde_core.view.localization import Localization


@dataclass(frozen=True)
class Prediction:
    """One method's answer for one frame. Its arrays are H x W, on the image's grid."""

    outcome: Outcome
    depth: Array | None = None  # Metres. None if the frame was skipped, which is no error of depth.
    picture: Array | None = None  # The pixels inside the scope's border.
    latency_ms: float = np.nan
    rejection: str | None = None
    frame: DepthFrame | None = None  # A model's whole result.
    uncertainty: Array | None = None  # Only where there is a truth to compare it with.
    localization: Localization | None = None  # From a model that has a CT.

    @property
    def scale(self) -> Scale:
        return self.frame.scale if self.frame else Scale(np.nan, "")


class Method(Protocol):
    """Gives depth for the frames of one source at a time."""

    name: str
    description: str
    steady: bool | None  # This is None and the next NaN if they are unknown.
    scale_factor: float

    def start(self, source: FrameSource) -> None:
        """Forget all earlier frames, and get ready for this source's first."""

    def predict(self, item: InputFrame) -> Prediction: ...

    def finish(self) -> None:
        """Raise if the source has shown that the method is broken."""


class Model:
    """A model, run by the pipeline that the node runs."""

    def __init__(self, name: str, estimator: DepthEstimator, ct: Path | None = None) -> None:
        """`ct` is a file, or the name of one in each source's folder."""
        self.name, self.estimator = name, estimator
        self._ct = ct
        self._ct_in_use: Path | None = None
        self._found: Localization | None = None
        self.description = estimator.describe()
        self.steady: bool | None = estimator.steady
        self.scale_factor = estimator.scale_factor

    def start(self, source: FrameSource) -> None:
        if source.is_bag and "image" not in source.topics:
            raise InputError(f"{source.path} has no image topic, so only --recorded can be scored")
        if self._ct and (ct := file_for(source, self._ct)) != self._ct_in_use:
            self.estimator.ct_scaler, self._ct_in_use = CtScaler(read_ct(ct)), ct
        self._found = None
        self._playback = Playback(self.estimator, source, zero_shot=True)

    def predict(self, item: InputFrame) -> Prediction:
        result = self._playback(item)
        if self.estimator.ct_scaler:
            self._found = localization_of(result, self._found)
        if (frame := result.frame) is None:
            nothing = np.full(item.rgb.shape[:2], np.nan, np.float32)
            return Prediction(
                result.outcome, nothing, rejection=result.rejection, localization=self._found
            )
        return Prediction(
            result.outcome,
            frame.depth,
            frame.view.picture,
            result.latency_ms,
            result.rejection,
            frame,
            frame.uncertainty if item.truth else None,
            self._found,
        )

    def finish(self) -> None:
        self._playback.finish()


class Recorded:
    """The depth that a node published while the bag was recorded."""

    name, description = "recorded", "depth as it was recorded in the bag"
    steady: bool | None = None
    scale_factor = np.nan

    def __init__(self, framing: Framing) -> None:
        self._framing = framing

    def start(self, source: FrameSource) -> None:
        self._path, self._find_picture = source.path, picture_finder(self._framing)

    def predict(self, item: InputFrame) -> Prediction:
        if item.recorded is None:
            return Prediction("skipped", rejection="no depth was recorded for the frame")
        depth = on_grid(item.recorded, item.rgb.shape, f"{self._path}: depth and image")
        picture = self._find_picture(item.rgb)
        if np.isnan(depth).all():
            return Prediction("refused", depth, picture, rejection="the recorded depth is empty")
        # Only a bag that was recorded live tells how long the node took.
        delay = item.recorded_after
        return Prediction(
            "answered", depth, picture, delay * 1e3 if delay and delay > 0 else np.nan
        )

    def finish(self) -> None:
        pass
