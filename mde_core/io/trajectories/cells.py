"""Splits a log's lines into cells, and reads a cell as a number or a time."""

import csv
import math
import re
from contextlib import suppress

import numpy as np

# A spreadsheet's error cell, in any language: #N/A, #NV, #DIV/0!, #WERT!, or a too narrow ####.
_ERROR = r"#(?:N/[A-Z]\b|NV\b|[¡¿]?[A-ZÀ-Ý/0]+[!?]|#{2,}(?=[,;\t]\S))"
_COMMENT = re.compile(rf"({_ERROR})|(?:#|^\s*%|^\s*//).*")
_MISSING = re.compile(
    r"#.*|err:\d+|-*|\?|n/?a|null|none|missing|-?nan\(\w*\)|-?1\.#\w+", re.IGNORECASE
)
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+(?:[eE][-+]?\d+)?")
_DATE_AND_TIME = re.compile(r"(\d{4}-\d\d-\d\d) (?=\d\d:\d\d)")
_CLOCK_TIME = re.compile(r"(?:(\d{4}-\d\d-\d\d)T)?(\d\d?):(\d\d):(\d\d(?:[.,]\d+)?)(Z|[-+][\d:]+)?")
_BRACKETS = str.maketrans("[]()", "    ")


def without_comment(line: str) -> str:
    return _COMMENT.sub(lambda match: match[1] or "", line)


def split_cells(line: str) -> list[str]:
    """A line's cells, less the empty ones at its end. Blanks part them if nothing else does."""
    line = line.strip(" ")
    if ";" in line.rstrip(";"):
        delimiter = ";"
    elif "\t" in line.strip() and not re.search(r",\s", line):
        delimiter = "\t"
    elif "," in line and not _has_decimal_commas(line):
        delimiter = ","
    else:
        return line.replace('"', "").rstrip(";").split()
    if '"' in line:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    else:
        cells = line.split(delimiter)
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def header_names(line: str) -> list[str]:
    """As `split_cells`, for a header, which may be a comment and have units in brackets."""
    line = re.sub(r"\s+(?=[\[(])", "", line.lstrip("#%/ ").rstrip())
    line = re.sub(r"^(columns|format|fields)\s*:", "", line, flags=re.I)
    return split_cells(re.sub(r"\s+# .*", "", line))


def _has_decimal_commas(line: str) -> bool:
    words = line.split()
    return len(words) >= 4 and all("," not in w or _DECIMAL_COMMA.fullmatch(w) for w in words)


def row_cells(line: str) -> list[str]:
    """As `split_cells`, for a row of numbers, which may be bracketed or parted in several ways."""
    if "#" in line or line.lstrip().startswith(("%", "//")):
        line = without_comment(line)
    if ":" in line:
        line = _DATE_AND_TIME.sub(r"\1T", line)
    if "[" in line or "]" in line or line.startswith("("):
        line = line.translate(_BRACKETS)
    cells = split_cells(line.replace("\N{MINUS SIGN}", "-").replace("\xa0", " "))
    if " " not in "".join(cells):
        return cells
    if len(cells) == 1:  # A spreadsheet kept the whole line in one cell.
        return cells[0].replace(", ", " ").split()
    return [
        part
        for cell in cells
        for part in (cell.split() if " " in cell and all(map(is_value, cell.split())) else [cell])
    ]


def number(cell: str) -> float:
    """NaN for a cell that stands for no value. Any other text is a ValueError."""
    with suppress(ValueError):
        return float(cell.replace(",", ".").lstrip("'"))
    if _MISSING.fullmatch(cell):
        return math.nan
    raise ValueError(f"{cell[:40]!r} is not a number")


def time_value(cell: str) -> float:
    """As `number`. A time of day, with or without an ISO date, gives seconds."""
    if ":" not in cell or not (match := _CLOCK_TIME.fullmatch(cell)):
        return number(cell)
    date, hours, minutes, seconds, zone = match.groups()
    days = int(np.datetime64(date or "1970-01-01", "D").astype(int))
    offset = (zone or "Z").replace(":", "")[1:].ljust(4, "0")
    ahead = (60 * int(offset[:2]) + int(offset[2:])) * (-1 if zone and zone[0] == "-" else 1)
    return 60 * (60 * (24 * days + int(hours)) + int(minutes) - ahead) + number(seconds)


def is_value(cell: str) -> bool:
    with suppress(ValueError):
        time_value(cell)
        return bool(cell.strip("-"))
    return False
