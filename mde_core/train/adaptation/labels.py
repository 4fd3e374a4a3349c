"""Gives a recording's frames pseudo-labels, and writes them as a sequence folder.

A teacher's depth is averaged over quarter turns of the picture, and corrected by the frame's
shading and by the CT. Its scale is the pipeline's: from the CT, from poses, or the steady one.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import cv2
import msgspec
import numpy as np
from tqdm import tqdm

from mde_core.evaluation.consistency.light import Light, Shading
from mde_core.evaluation.consistency.surface import SIDE, Surface, surface_grid
from mde_core.geometry.warp import DepthWarp, ImageWarp
from mde_core.io.sources import sequence
from mde_core.io.sources.source import FrameSource, InputFrame
from mde_core.pipeline.estimator import DepthEstimator
from mde_core.pipeline.playback import Playback
from mde_core.runtime.backend import Backend
from mde_core.train.adaptation.clips import frames_in
from mde_core.train.adaptation.refinement import Term, correction
from mde_core.train.adaptation.shading import ShadingTerm
from mde_core.train.data.preparing import DEPTH_EDGE
from mde_core.utils.arrays import Array
from mde_core.utils.errors import InputError
from mde_core.utils.files.images import write_image
from mde_core.view.frame import DepthFrame
from mde_core.view.model_view import ModelView

SMALLEST_SIDE = 256  # Of the frames that are written, unless the video's is smaller.
NEW_VIEW = 3.0  # The mean difference of a thumbnail from the last one taken, in 8-bit levels.
FRAMES_PER_LABEL = 2  # At least. Closer frames teach nothing new.


class LabelCounts(msgspec.Struct, frozen=True):
    """What became of one recording's frames."""

    seen: int
    labelled: int
    localized: int  # Those labelled that the CT has corrected.
    pose_scaled: int
    degrees: float  # The field of view.
    ct_fits: bool


class _Grids:
    """The warps of one `ModelView`: to the frames that are written, and to their surfaces."""

    def __init__(self, view: ModelView, side: int) -> None:
        width, height = view.box[2:]
        scale = min(1.0, side / min(width, height))
        size = round(width * scale), round(height * scale)
        self.camera = view.source.cropped(*view.box).resized(*size)
        seen = ImageWarp(view.source, self.camera, view.content).valid
        self.depth = DepthWarp(view.camera, self.camera, seen)
        self.surface = surface_grid(view)
        self.from_surface = DepthWarp(self.surface.camera, self.camera, seen)

    def colour(self, frame: DepthFrame) -> Array:
        """Return the frame to write. Its border stays where it is, since the renders copy it."""
        x, y, width, height = frame.view.box
        size = self.camera.width, self.camera.height
        box = frame.shown[y : y + height, x : x + width]
        return cv2.resize(box, size, interpolation=cv2.INTER_AREA)


@dataclass(frozen=True, eq=False)
class _Taught:
    """A frame with its teacher's depth, before that is corrected."""

    name: str
    grids: _Grids
    depth: Array  # On the written frame's grid, in float16.
    surface: Surface
    pose: Array | None  # In the CT.
    scale_source: str


def write_labelled(
    source: FrameSource, clips: list[range], teacher: DepthEstimator, side: int, folder: Path
) -> LabelCounts:
    """Write the clips' new views with their labels, for a model that sees `side` pixels."""
    grids_of = lru_cache(maxsize=2)(lambda view: _Grids(view, max(side, SMALLEST_SIDE)))
    taught, seen, ct_fits, first = [], 0, True, None
    last_number, last_thumbnail = -FRAMES_PER_LABEL, np.full((16, 16), np.inf, np.float32)
    for item, frame in _answered(source, clips, teacher):
        seen, first = seen + 1, first or frame.view
        ct_fits &= frame.localization is None or frame.localization.ct_fits
        image = frame.view_rgb
        assert image is not None
        thumbnail = cv2.resize(image, (16, 16), interpolation=cv2.INTER_AREA).mean(axis=-1)
        is_new = np.abs(thumbnail - last_thumbnail).mean() > NEW_VIEW
        if is_new and item.number >= last_number + FRAMES_PER_LABEL:
            last_number, last_thumbnail = item.number, thumbnail
            grids = grids_of(frame.view)
            write_image(folder / sequence.IMAGES / f"{item.name}.jpg", grids.colour(frame))
            depth = _averaged_over_turns(teacher.backend, frame, image)
            taught.append(_taught(item.name, frame, depth, grids))
    taught = _with_usual_camera(taught, folder)
    tables = [table for each in taught if (table := Shading(each.surface).table()) is not None]
    light = Light.fit(tables) if tables else None
    for each in tqdm(taught, "refine", unit="frame"):
        field = correction(each.surface, _terms(each, light, teacher))
        label = each.depth * each.grids.from_surface(np.exp(field), np.inf)
        sequence.write_depth(folder / sequence.DEPTH / f"{each.name}.png", _without_edges(label))
    localized = sum(each.pose is not None for each in taught)
    pose_scaled = sum(each.scale_source == "pose" for each in taught)
    assert first is not None
    return LabelCounts(seen, len(taught), localized, pose_scaled, first.degrees, ct_fits)


def _answered(
    source: FrameSource, clips: list[range], teacher: DepthEstimator
) -> Iterator[tuple[InputFrame, DepthFrame]]:
    playback, rejection = Playback(teacher, source), "it is too short"
    frames, total = frames_in(source, clips), sum(map(len, clips))
    for item, is_first in tqdm(frames, f"label {source.path.name}", total, unit="frame"):
        if is_first:
            teacher.restart()
        result = playback(item)
        rejection = result.rejection or rejection
        if result.outcome == "answered" and result.frame:
            yield item, result.frame
    playback.finish()
    playback.require_fitting_calibration()
    if not playback.counts["answered"]:
        raise InputError(f"{source.path}: no frame can be learnt from; {rejection}")


def _averaged_over_turns(backend: Backend, frame: DepthFrame, image: Array) -> Array:
    """Return depth on the view's grid, with the median that the pipeline gave the frame."""
    rays, logs = frame.view.rays, []
    for turns in range(4):
        depth = backend(np.ascontiguousarray(image), np.ascontiguousarray(rays))[0]
        logs.append(np.rot90(np.log(depth.clip(min=1e-6)), -turns))
        image, (across, down, valid) = np.rot90(image), np.rot90(rays, axes=(1, 2))
        rays = np.stack([down, -across, valid])
    depth, inside = np.exp(np.mean(logs, axis=0)), frame.view.from_frame.valid
    return np.asarray(depth * np.median(frame.view_depth[inside] / depth[inside]))


def _taught(name: str, frame: DepthFrame, depth: Array, grids: _Grids) -> _Taught:
    surface = Surface.of(frame, grids.surface, depth)
    pose = frame.localization.pose if frame.localization else None
    label = grids.depth(depth, np.inf).astype(np.float16)
    return _Taught(name, grids, label, surface, pose, frame.scale.source)


def _with_usual_camera(taught: list[_Taught], folder: Path) -> list[_Taught]:
    """Write the camera that most frames have, and drop the others. A sequence has only one."""
    cameras = [each.grids.camera for each in taught]
    usual = max(dict.fromkeys(cameras), key=cameras.count)
    usual.to_yaml(folder / sequence.CAMERA)
    for each in taught:
        if each.grids.camera != usual:
            (folder / sequence.IMAGES / f"{each.name}.jpg").unlink()
    return [each for each in taught if each.grids.camera == usual]


def _terms(taught: _Taught, light: Light | None, teacher: DepthEstimator) -> list[Term]:
    terms: list[Term] = [ShadingTerm(taught.surface, light)] if light else []
    if teacher.ct_scaler and taught.pose is not None:
        from mde_core.train.adaptation.wall import WallTerm

        terms.append(WallTerm(taught.surface, teacher.ct_scaler.ct.caster, taught.pose))
    return terms


def _without_edges(depth: Array) -> Array:
    """Leave out the depth's edges. A teacher blurs them, so they are learnt from renders alone."""
    side = 2 * round(min(depth.shape) / SIDE) + 1
    kernel = np.ones((side, side), np.uint8)
    nearest = cv2.erode(np.where(np.isnan(depth), np.float32(np.inf), depth), kernel)
    return np.where(cv2.dilate(np.nan_to_num(depth), kernel) / DEPTH_EDGE > nearest, np.nan, depth)
