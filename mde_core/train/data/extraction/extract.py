"""Reads a video twice: to find its border and judge its frames, then to write the chosen ones."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from mde_core.geometry.camera import Calibration
from mde_core.io.sources import sequence
from mde_core.io.sources.source import FrameSource
from mde_core.train.data.extraction.burnt_in import BurntInText
from mde_core.train.data.extraction.screen import BundledScreen
from mde_core.train.data.extraction.selection import SAME_BORDER, SIDE, FrameFeatures, select_frames
from mde_core.utils.arrays import Array, Rectangle
from mde_core.utils.errors import InputError
from mde_core.utils.files.folders import atomic_folder
from mde_core.utils.files.images import write_image
from mde_core.view.calibration_check import MISMATCH
from mde_core.view.content.framing import Framing
from mde_core.view.content.screening import BLANK
from mde_core.view.content.tracker import SCAN_PERIOD
from mde_core.view.model_view import ModelView
from mde_core.view.preprocessing import Preprocessor
from mde_core.view.recognition import UNUSABLE

Setting = tuple[Calibration | None, tuple[int, ...]]  # A calibration, and the frames' shape.


@dataclass(frozen=True)
class _ScreenedFrame:
    setting: Setting
    refusal: str | None
    features: FrameFeatures | None  # None if the frame is refused.
    picture: Array  # Its mask, in packed bits. Frames with one view share it.


@dataclass
class _FirstPass:
    frames: list[_ScreenedFrame] = field(default_factory=list)
    views: dict[tuple[Setting, Rectangle], ModelView] = field(default_factory=dict)
    texts: dict[Setting, BurntInText] = field(default_factory=dict)


def extract_frames(
    source: FrameSource, framing: Framing, out: Path, every: int = 1
) -> Counter[str]:
    """Write a sequence folder, and count the frames by verdict."""
    seen = _first_pass(source, framing)
    frames = seen.frames
    if not seen.views:
        mismatches = (each.refusal for each in frames if MISMATCH in str(each.refusal))
        cause = next(mismatches, f"in the first, {frames[0].refusal}")
        raise InputError(f"{source.path}: no frame can be used; {cause}")
    # A bag may hold several calibrations, and a sequence has one.
    usual = Counter(each.setting for each in frames if each.features).most_common(1)[0][0]
    verdicts, box = select_frames(
        [each.features if each.setting == usual else None for each in frames], every
    )
    verdicts = [
        _skip(each, usual) or verdict for each, verdict in zip(frames, verdicts, strict=True)
    ]
    view, (x, y, width, height) = seen.views[usual, box], box
    inside = np.s_[y : y + height, x : x + width]
    # Text on the picture or beside it may name the patient.
    allowed = np.packbits(view.outline & ~seen.texts[usual].mask(view.outline))
    with atomic_folder(out) as folder:
        if view.calibrated:
            view.source.cropped(*box).to_yaml(folder / sequence.CAMERA)
        written = zip(tqdm(source, "write", len(verdicts)), verdicts, strict=True)
        for index, (frame, verdict) in enumerate(written):
            if verdict == "kept":
                # Text, or an inset that shows little outline, may only be found some frames later.
                near = range(index, min(index + SCAN_PERIOD + 1, len(frames)))
                last = max(n for n in near if verdicts[n] in SAME_BORDER)
                bits = allowed & frames[index].picture & frames[last].picture
                mask = np.unpackbits(bits, count=view.outline.size).reshape(view.outline.shape)
                mask &= ~seen.texts[usual].passing(frame.rgb)
                cropped = cv2.copyTo(frame.rgb[inside], mask[inside])
                write_image(folder / sequence.IMAGES / f"{frame.name}.jpg", cropped)
    return Counter(verdicts)


def _first_pass(source: FrameSource, framing: Framing) -> _FirstPass:
    preprocess, seen, view = Preprocessor(SIDE, framing, "square_crop"), _FirstPass(), None
    screen = BundledScreen(framing.screening_threshold) if framing.screening else None
    for frame in tqdm(source, f"judge {source.path.name}", source.count or None, unit="frame"):
        ready, features = preprocess(frame.rgb, frame.calibration, screen), None
        setting = frame.calibration, frame.rgb.shape
        if ready.view is not view:
            view, picture = ready.view, np.packbits(ready.view.picture)
        if not ready.refusal:
            features = FrameFeatures.of(ready.image, view.from_frame.valid, view.box)
            seen.views[setting, view.box] = view
            if setting not in seen.texts:
                seen.texts[setting] = BurntInText(*frame.rgb.shape[1::-1])
            seen.texts[setting].add(frame.rgb, features.thumbnail)
        seen.frames.append(_ScreenedFrame(setting, ready.refusal, features, picture))
    return seen


def _skip(frame: _ScreenedFrame, usual: Setting) -> str | None:
    """The verdict on a frame that takes no part in the choice."""
    if frame.setting != usual:
        return "with another calibration" if frame.setting[0] != usual[0] else "with another border"
    if frame.refusal in (None, BLANK):
        return None
    if frame.refusal == UNUSABLE["smeared"]:
        return "smeared"
    return "that do not fit the calibration" if MISMATCH in str(frame.refusal) else "with no airway"
