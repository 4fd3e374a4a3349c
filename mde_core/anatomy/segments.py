"""Chooses the airway among a segmentation's labels, in any of its layers."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mde_core.utils.arrays import Array
from mde_core.utils.errors import InputError

MOST_LABELS = 200  # Whole-body label maps have about 120.
AIR = -500  # Hounsfield units. No label is as low.

_AIRWAY = re.compile(r"air.?way|trache|bronch|lumen", re.IGNORECASE)
_BESIDE_IT = re.compile(
    r"wall|hollow|shell|tumou?r|lesion|mass|stent|arter|vein|vessel|aort|o?esophag|node|"
    r"cent(er|re).?line|without|minus|bronchopulmonary",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Segment:
    name: str
    layer: int
    value: float


def choose_segments(
    layers: Sequence[Array], metadata: Mapping[str, str], label: int | str | None
) -> list[Segment]:
    """The segments that make up the lumen, all of one layer. `label` is a value or a name."""
    segments = _slicer_segments(metadata, len(layers)) or _plain_segments(layers)
    found = segments if label is None else _called(segments, str(label))
    if len(found) > 1:
        named = [s for s in found if _AIRWAY.search(s.name) and not _BESIDE_IT.search(s.name)]
        # Segments of one layer cannot overlap, so they are parts of the tree, and not rivals.
        if len({segment.layer for segment in named}) == 1:
            return named
    if len(found) == 1:
        return found
    if not segments:
        raise InputError("no voxel has a label")
    names = ", ".join(segment.name for segment in segments)
    if not found:
        raise InputError(f"no voxel has label {label}; give --label one of: {names}")
    raise InputError(
        f"it has several labels ({names}); name the lumen's with --label in mde render, whose "
        "surface.ply then serves in recipes and for --surface"
    )


def _called(segments: list[Segment], label: str) -> list[Segment]:
    if exact := [each for each in segments if each.name.casefold() == label.casefold()]:
        return exact
    if label.lstrip("-").isdecimal():
        return [each for each in segments if each.value == float(label)]
    return [each for each in segments if label.casefold() in each.name.casefold()]


def _slicer_segments(metadata: Mapping[str, str], layers: int) -> list[Segment]:
    segments = []
    for key, name in metadata.items():
        if match := re.fullmatch(r"Segment(\d+)_Name", key):
            # Before version 4.11, Slicer gave each segment a layer of its own, and did not say so.
            layer = metadata.get(f"Segment{match[1]}_Layer", match[1] if layers > 1 else "0")
            value = metadata.get(f"Segment{match[1]}_LabelValue", "1")
            if not (layer.isdecimal() and value.isdecimal() and int(layer) < layers):
                raise InputError(f"the segment {name!r} has no layer or label value in the file")
            segments.append(Segment(name, int(layer), float(value)))
    return segments


def _plain_segments(layers: Sequence[Array]) -> list[Segment]:
    """One for each value, called `value`, or `layer:value` where there are several layers."""
    segments = []
    for number, layer in enumerate(layers):
        values: set[float] = set()
        for each in layer:  # Slice by slice, so that nothing else is as large as the volume.
            values.update(np.unique(each[(each > 0) | (each < 0)]).tolist())
            if len(values) > MOST_LABELS or (min(values, default=0) < AIR and max(values) != 1):
                raise InputError(
                    "this holds grey values, as a raw CT scan does, and no labels; segment the "
                    "airway first"
                )
        prefix = f"{number}:" if len(layers) > 1 else ""
        segments += [Segment(f"{prefix}{value:g}", number, value) for value in sorted(values)]
    return segments
