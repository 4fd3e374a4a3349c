"""Chooses the views of a board that are worth fitting to."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

import cv2
import numpy as np
from tqdm import tqdm

from mde_core.calibration.boards import BoardFinder, BoardView
from mde_core.geometry.camera import Border
from mde_core.io.sources.source import FrameSource
from mde_core.utils.arrays import Array, length
from mde_core.utils.errors import InputError
from mde_core.view.content.border_scan import PROBES, scan_border
from mde_core.view.content.fit import fit_area
from mde_core.view.content.framing import Framing
from mde_core.view.finder import ViewFinder

MOST_SEARCHED, MOST_VIEWS = 100, 36
ALIKE = 0.02  # Of the frame's height. Closer views would repeat one error, and add no evidence.


@dataclass(frozen=True)
class BoardViews:
    """The distinct views of a board in a video, and where its picture lies."""

    views: list[BoardView]
    picture: Array  # The frame's pixels that lie inside the scope's border.
    searched: int  # How many frames were searched.
    border: Border | None = None  # Only one that the frames show clearly.


def find_views(source: FrameSource, framing: Framing) -> BoardViews:
    """Search the sharpest frames of an input for a board."""
    finder, searched, brightest = BoardFinder(), 0, None
    for name, rgb in _sharpest(source, framing):
        if brightest is not None and brightest.shape != rgb.shape:
            raise InputError(f"{source.path}: frame {name} differs in size from the first")
        brightest = rgb if brightest is None else cv2.max(brightest, rgb)
        finder.detect(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY))
        searched += 1
    assert brightest is not None
    # Black squares would pass for the border in any one frame, but not in all of them.
    find_view = ViewFinder(32, framing, "square_crop")
    picture = find_view(brightest, None)[0].outline
    border = find_view.border if _has_clear_border(brightest, picture) else None
    return BoardViews(_distinct(finder.views, ALIKE * len(picture)), picture, searched, border)


def _has_clear_border(rgb: Array, picture: Array) -> bool:
    """A border that is recorded wrongly would have every later frame refused."""
    if (seen := scan_border(rgb)) is None or len(seen.edges) < PROBES // 4:
        return False
    area = fit_area(seen)
    agrees = np.mean(area.mask(seen.width, seen.height) == picture) > 0.98
    return bool(agrees and seen.support(area) >= 0.8 * len(seen.edges))


def _sharpest(source: FrameSource, framing: Framing) -> Iterator[tuple[str, Array]]:
    """One frame from each stretch of the video, black outside the part to look at."""
    stretch = max(1, -(-source.count // MOST_SEARCHED))
    frames = enumerate(tqdm(source, "find the board", source.count or None, unit="frame"))
    for _, group in groupby(frames, lambda pair: pair[0] // stretch):
        frame = max((frame for _, frame in group), key=lambda each: _sharpness(each.rgb))
        x, y, width, height = framing.window(*frame.rgb.shape[1::-1])
        shown = np.zeros_like(frame.rgb)
        shown[y : y + height, x : x + width] = frame.rgb[y : y + height, x : x + width]
        yield frame.name, shown if framing.usable is None else shown * framing.usable[..., None]


def _sharpness(rgb: Array) -> float:
    """Steps between neighbouring pixels, on a grid that keeps this cheap at any size."""
    green, step = rgb[..., 1], max(2, len(rgb) // 128)
    here = green[:-1:step, :-1:step].astype(np.float32)
    return float(
        np.square(here - green[1::step, :-1:step]).sum()
        + np.square(here - green[:-1:step, 1::step]).sum()
    )


def _distinct(views: list[BoardView], least_gap: float) -> list[BoardView]:
    """Choose views by farthest-point sampling of their outlines."""
    if not views:
        return []
    ways = np.array([(1, 0), (1, 1), (0, 1), (-1, 1)]) / np.sqrt([[1], [2], [1], [2]])
    outlines = np.array([np.quantile(each.pixels @ ways.T, (0, 1), 0).ravel() for each in views])
    taken: list[int] = []
    gaps = np.full(len(views), np.inf)
    while len(taken) < MOST_VIEWS and gaps.max() > least_gap:
        taken.append(int(gaps.argmax()))
        gaps = np.minimum(gaps, length(outlines - outlines[taken[-1]]))
    return [views[index] for index in sorted(taken)]
