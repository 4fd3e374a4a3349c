"""Writes Table 1 as Markdown, CSV and LaTeX."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from mde_core.evaluation.metrics import Scores
from mde_core.train.methods.probe import Probed

METRICS = {"d1": ("δ1", 3), "absrel": ("AbsRel", 3), "rmse_mm": ("RMSE mm", 2)}
REGIONS = ("", "boundary ")
PROBES = ("Probe: class token", "Probe: patches", "Cosine between frames")  # As in `Probed`.


@dataclass(frozen=True)
class Result:
    method: str
    weights: str
    seeds: list[tuple[Scores, Scores]]  # Overall, and on the boundary mask. Empty if not run.
    probes: list[Probed] = field(default_factory=list)  # One for each seed, or none.

    def cells(self) -> list[str]:
        cells = [self.method, self.weights, str(len(self.seeds))]
        for region in range(len(REGIONS)):
            for name, (_, digits) in METRICS.items():
                cells.append(_cell([getattr(each[region], name) for each in self.seeds], digits))
        answered = [overall.answered for overall, _ in self.seeds]
        return [*cells, f"{np.mean(answered):.3f}" if answered else ""]

    def probe_cells(self) -> list[str]:
        shape = _cell([overall.shape_absrel for overall, _ in self.seeds], 3)
        return [self.method, shape, *(_cell(each, 2) for each in zip(*self.probes, strict=True))]


def _cell(values: Sequence[float], digits: int) -> str:
    """The mean over seeds, with the sample standard deviation if there are several."""
    spread = f" ± {np.std(values, ddof=1):.{digits}f}" if len(values) > 1 else ""
    return f"{np.mean(values):.{digits}f}{spread}" if values else "not run"


def write_tables(results: list[Result], stem: Path) -> str:
    """Returns the Markdown."""
    titles = [region + title for region in REGIONS for title, _ in METRICS.values()]
    rows = [
        ["Method", "Weights", "Seeds", *titles, "Answered"],
        *(result.cells() for result in results),
    ]
    markdown = _markdown(rows)
    if probed := [result.probe_cells() for result in results if result.probes]:
        markdown += "\n" + _markdown([["Method", "Scale-aligned AbsRel", *PROBES], *probed])
    stem.with_suffix(".md").write_text(markdown, encoding="utf-8")
    stem.with_suffix(".tex").write_text(_latex(rows), encoding="utf-8")
    _write_csv(results, stem.with_suffix(".csv"))
    return markdown


def _markdown(rows: list[list[str]]) -> str:
    header, *body = rows
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *body))


def _latex(rows: list[list[str]]) -> str:
    header, *body = (" & ".join(row) + r" \\" for row in rows)
    lines = [r"\begin{tabular}{llc" + "c" * 7 + "}", header, r"\hline", *body, r"\end{tabular}"]
    return "\n".join(lines).replace("±", r"$\pm$").replace("δ1", r"$\delta_1$") + "\n"


def _write_csv(results: list[Result], path: Path) -> None:
    """One line for each seed."""
    names = [*METRICS, "shape_absrel", "answered"]
    header = ["method", "weights", "seed", *names, *(f"boundary_{name}" for name in names)]
    header += Probed._fields if any(result.probes for result in results) else ()
    with path.open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(header)
        for result in results:
            for seed, regions in enumerate(result.seeds):
                values = [f"{getattr(scores, name):.4f}" for scores in regions for name in names]
                values += [f"{each:.4f}" for each in result.probes[seed]] if result.probes else []
                table.writerow([result.method, result.weights, seed, *values])
