"""Takes each frame of a stream to the model's view, and decides whether it may get depth."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from mde_core.geometry.camera import Calibration, Camera
from mde_core.utils.arrays import Array
from mde_core.view.calibration_check import find_mismatch
from mde_core.view.content.framing import Framing
from mde_core.view.content.screening import BLANK, Rules
from mde_core.view.finder import ViewFinder
from mde_core.view.model_view import ModelView, ViewKind
from mde_core.view.zoom import Outline, ZoomDetector


@dataclass(frozen=True, eq=False)
class Preprocessed:
    """The network's inputs are `image` and `view.rays`."""

    view: ModelView
    image: Array  # The frame in that view: size x size x 3 uint8.
    refusal: str | None  # Why the frame should get no depth.


Screen = Callable[[Preprocessed], str | None]  # Gives the reason to refuse a picture, if any.


class Preprocessor:
    """The steps before the network, for inference, extraction, export and training alike.

    It takes the arguments of a `ViewFinder`, and follows one stream of frames.
    """

    def __init__(
        self, size: int, framing: Framing, kind: ViewKind, scope: Camera | None = None
    ) -> None:
        self._size, self._framing, self._kind, self._scope = size, framing, kind, scope
        self.reset()

    def reset(self) -> None:
        """Forget the frames seen so far."""
        self._detect_zoom = ZoomDetector()
        self.restart()

    def restart(self) -> None:
        """Forget the frames seen so far, but remember whether the camera has been zoomed."""
        self._find_view = ViewFinder(self._size, self._framing, self._kind, self._scope)

    def __call__(
        self, rgb: Array, calibration: Calibration | None, screen: Screen | None = None
    ) -> Preprocessed:
        """Warp an H x W x 3 uint8 frame, screen it, and check that its calibration fits.

        A learnt `screen` takes the place of the fixed rules on the scene.
        """
        warped = self.warp(rgb, calibration)
        if warped.refusal:
            return warped
        screened = replace(warped, refusal=self._screened(warped, screen))
        return replace(warped, refusal=self._checked(rgb, screened, calibration))

    def warp(self, rgb: Array, calibration: Calibration | None) -> Preprocessed:
        """The first step alone, for training: it refuses only a frame with no picture at all."""
        view, has_picture = self._find_view(rgb, calibration)
        return Preprocessed(view, view.from_frame(rgb), None if has_picture else BLANK)

    def _screened(self, warped: Preprocessed, screen: Screen | None) -> str | None:
        if not self._framing.screening:
            return warped.view.screen(warped.image, "blank")
        rules: Rules = "exposure" if screen else "scene"
        refusal = warped.view.screen(warped.image, rules) or self._find_view.refusal
        return refusal or (screen(warped) if screen else None)

    def _checked(
        self, rgb: Array, screened: Preprocessed, calibration: Calibration | None
    ) -> str | None:
        """The refusal that stands once the calibration has been held against the picture."""
        view, image, refusal = screened.view, screened.image, screened.refusal
        if calibration is None or not self._framing.check_calibration:
            return refusal
        border, is_measured = self._find_view.border, isinstance(calibration, Camera)
        mismatch = find_mismatch(view.source, border) if border and is_measured else None
        # A wrong calibration can spoil the view, but only a round border is sure in a bad frame.
        if mismatch and border and border.is_round:
            return mismatch
        if refusal or mismatch or (border and view.source.border):
            return refusal or mismatch
        return self._detect_zoom(rgb, image, Outline(view, border, calibration))
