"""Reads the tracking in the header of a PLUS sequence file, which may go on to hold images."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mde_core.io.trajectories.cells import number
from mde_core.io.trajectories.log import Log, LogError, choose_tool

PLUS_SUFFIXES = (".mha", ".mhd", ".nrrd", ".nhdr")
LONGEST_FIELD = 10_000

_FIELD = re.compile(r"Seq_Frame(\d{1,9})_(\w+)\s*:?=\s*(.*)")
Fields = dict[int, tuple[int, str]]  # By frame: the line's number, and the value.


def read_plus(path: Path, tool: str | None) -> Log:
    fields: dict[str, Fields] = defaultdict(dict)
    for line, text in enumerate(_header(path), start=1):
        if match := _FIELD.match(text):
            fields[match[2]][int(match[1])] = line, match[3].strip()
    tools = [name.removesuffix("Transform") for name in fields if name.endswith("Transform")]
    if not tools:
        raise LogError("no poses; a PLUS sequence has fields named Seq_Frame0000_<Tool>Transform")
    name = tools[choose_tool(tools, tool and tool.removesuffix("Transform"))] + "Transform"
    frames = sorted(set().union(*fields.values()))
    stamps, statuses = fields["Timestamp"], fields[f"{name}Status"]
    lines, times, matrices = [], [], []
    for frame in frames:
        line, text = fields[name].get(frame) or (stamps.get(frame, (0, ""))[0], "")
        is_seen = text and statuses.get(frame, (0, "OK"))[1].upper() == "OK"
        try:
            matrices.append(list(map(number, text.split())) if is_seen else [math.nan] * 16)
            times.append(number(stamps.get(frame, (0, ""))[1]))
        except ValueError as error:
            raise LogError(str(error), line) from error
        if len(matrices[-1]) != 16:
            raise LogError(f"expected 16 numbers, found {len(matrices[-1])}", line)
        lines.append(line)
    return Log(np.array(lines), np.array(times) if stamps else None, np.array(matrices), "mm", "s")


def _header(path: Path) -> Iterator[str]:
    with path.open("rb") as file:
        is_nrrd = file.peek(4).startswith(b"NRRD")
        while (line := file.readline(LONGEST_FIELD)) and b"\0" not in line:
            if line.startswith(b"ElementDataFile") or (is_nrrd and not line.strip()):
                return
            yield line.decode("latin-1")
