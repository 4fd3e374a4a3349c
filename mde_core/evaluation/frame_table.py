"""The CSV file: one line for each frame and method."""

import csv
import math
from typing import TextIO

from mde_core.evaluation.methods import Prediction
from mde_core.evaluation.results import COLUMNS
from mde_core.io.sources.source import InputFrame
from mde_core.utils.files.text import spreadsheet_text
from mde_core.utils.units import NANOSECONDS

LEADING = (
    "model",
    "sequence",
    "frame",
    "seconds",
    "stamp",
    "outcome",
    "reason",
    "scale_source",
    "scale_note",
    "scale",
    "x_m",
    "y_m",
    "z_m",
)
TRAILING = ("state", "airway", "pose_source", "tracker")  # Fields of a localization.


class FrameTable:
    def __init__(self, file: TextIO) -> None:
        self._writer = csv.writer(file)
        self._writer.writerow([*LEADING, *(name.replace(".", "_") for name in COLUMNS), *TRAILING])

    def add(
        self, model: str, sequence: str, item: InputFrame, prediction: Prediction, row: list[float]
    ) -> None:
        position = item.pose.position if item.pose else (math.nan,) * 3
        found = prediction.localization
        self._writer.writerow(
            [
                *map(spreadsheet_text, (model, sequence, item.name)),
                "" if item.seconds is None else f"{item.seconds:.4f}",
                "{}.{:09d}".format(*divmod(item.header.stamp, NANOSECONDS)) if item.header else "",
                prediction.outcome,
                spreadsheet_text(prediction.rejection or ""),
                prediction.scale.source,
                prediction.scale.note,
                *(
                    "" if math.isnan(value) else f"{value:.7g}"
                    for value in (prediction.scale.factor, *position, *row)
                ),
                *(getattr(found, name) if found else "" for name in TRAILING),
            ]
        )
