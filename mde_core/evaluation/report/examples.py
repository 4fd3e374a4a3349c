"""Each method's best, median and worst frame, as pictures inside the page."""

import base64
from dataclasses import dataclass

import cv2
import numpy as np

from mde_core.evaluation.gallery import Snapshot
from mde_core.evaluation.metrics import FARTHEST, has_distance, is_scored
from mde_core.evaluation.results import MethodResults, Results
from mde_core.pipeline.outputs.preview import colourise, with_scale
from mde_core.utils.arrays import Array, interpolated
from mde_core.utils.files.images import encode_image

LARGEST_ERROR = 0.8
# Too near, right, and too far.
ERROR_COLOURS = np.array(
    [(5, 48, 97), (67, 147, 195), (247, 247, 247), (214, 96, 77), (103, 0, 31)]
)
UNANSWERED = (255, 200, 0)


@dataclass(frozen=True)
class Example:
    title: str
    place: str
    panels: list[tuple[str, str]]  # A caption and an image's address.


def examples_of(method: MethodResults, results: Results) -> list[Example]:
    gallery, column, name, titles = (
        (method.by_error, "absrel", "AbsRel", ("Best", "Median", "Worst"))
        if method.by_error
        else (method.by_flicker, "flicker", "flicker", ("Steadiest", "Median", "Least steady"))
    )
    if not gallery:
        return []
    scores, numbers = method.column(column), results.sequence_numbers()
    examples = []
    for title, score in zip(titles, np.nanpercentile(scores, [0, 50, 100]), strict=True):
        snapshot = gallery.nearest(score)
        row = snapshot.row
        time = "" if np.isnan(results.seconds[row]) else f" at {results.seconds[row]:.2f} s"
        place = f"{results.sequences[numbers[row]].name}, frame {results.names[row]}{time}"
        examples.append(
            Example(f"{title}: {name} {scores[row]:.3f}", place, _panels(snapshot, results))
        )
    return examples


def _panels(snapshot: Snapshot, results: Results) -> list[tuple[str, str]]:
    panels, truth = [("Image", snapshot.rgb)], snapshot.truth
    if truth is not None:
        panels.append(("Truth", depth_picture(truth)))
    for method, depth in zip(results.methods, snapshot.depths, strict=True):
        if depth is not None:
            panels.append((f"Depth: {method.name}", depth_picture(depth)))
        if depth is not None and truth is not None:
            absrel = method.column("absrel")[snapshot.row]
            caption = "no answer" if np.isnan(absrel) else f"AbsRel {absrel:.3f}"
            panels.append((f"Error: {caption}", _error_picture(depth, truth)))
    return [(caption, address(picture)) for caption, picture in panels]


def depth_picture(depth: Array) -> Array:
    picture = colourise(np.where(depth > FARTHEST, np.float32(np.inf), depth), FARTHEST)
    return with_scale(cv2.copyMakeBorder(picture, 0, 22, 0, 0, cv2.BORDER_CONSTANT), FARTHEST)


def _error_picture(depth: Array, truth: Array) -> Array:
    scored, answered = is_scored(truth), has_distance(depth)
    error = depth[scored & answered] / truth[scored & answered] - 1
    picture = np.zeros((*depth.shape, 3), np.uint8)
    stops = np.linspace(-LARGEST_ERROR, LARGEST_ERROR, len(ERROR_COLOURS))
    picture[scored & answered] = interpolated(error, stops, ERROR_COLOURS)
    picture[scored & ~answered] = UNANSWERED
    return picture


def address(rgb: Array) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(encode_image(rgb, '.jpg', 92)).decode()}"
