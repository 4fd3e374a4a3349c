"""Reads a video twice: to find its border and judge its frames, then to write the chosen ones."""

from collections import Counter
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from mde_core.arrays import Rectangle
from mde_core.camera import Calibration
from mde_core.content.framing import Framing
from mde_core.content.screening import BLANK
from mde_core.errors import InputError
from mde_core.extraction.selection import SIDE, Glance, judge
from mde_core.files.folders import atomic_folder
from mde_core.files.images import write_image
from mde_core.io import sequence
from mde_core.io.source import Input
from mde_core.view import ModelView
from mde_core.view_finder import ViewFinder


def extract_frames(source: Input, framing: Framing, out: Path, every: int = 1) -> Counter[str]:
    """Write a sequence folder, and count the frames by verdict."""
    find_view = ViewFinder(SIDE, framing, "square_crop")
    glances: list[Glance | None] = []
    refusals: list[str | None] = []
    lenses: list[Calibration | None] = []
    views: dict[tuple[Calibration | None, Rectangle], ModelView] = {}
    for frame in tqdm(source, f"judge {source.path.name}", source.count or None, unit="frame"):
        view, has_picture = find_view(frame.rgb, frame.calibration)
        lenses.append(frame.calibration)
        image, valid = view.from_frame(frame.rgb), view.from_frame.valid
        refusals.append(view.screen(image, framing.screening) if has_picture else BLANK)
        if not refusals[-1]:
            views[frame.calibration, view.box] = view
            glances.append(Glance.of(image, valid, view.box))
        else:
            glances.append(None)
    if not views:
        raise InputError(f"{source.path}: no frame can be used; in the first, {refusals[0]}")
    # A bag may hold several calibrations, and a sequence has one.
    pairs = list(zip(lenses, glances, strict=True))
    usual = Counter(lens for lens, glance in pairs if glance).most_common(1)[0][0]
    verdicts, box = judge([glance if lens == usual else None for lens, glance in pairs], every)
    verdicts = [
        "with another calibration"
        if lens != usual
        else "with no airway"
        if refusal not in (None, BLANK)
        else verdict
        for lens, refusal, verdict in zip(lenses, refusals, verdicts, strict=True)
    ]
    view, (x, y, width, height) = views[usual, box], box
    inside = np.s_[y : y + height, x : x + width]
    with atomic_folder(out) as folder:
        if view.calibrated:
            view.source.cropped(*box).to_yaml(folder / sequence.CAMERA)
        for frame, verdict in zip(tqdm(source, "write", len(verdicts)), verdicts, strict=True):
            if verdict == "kept":
                # Text beside the picture may name the patient.
                cropped = cv2.copyTo(frame.rgb[inside], view.picture[inside].view(np.uint8))
                write_image(folder / sequence.IMAGES / f"{frame.name}.jpg", cropped)
    return Counter(verdicts)
