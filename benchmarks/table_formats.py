"""Writes Table 1 as Markdown, CSV and LaTeX."""

import csv
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mde_core.evaluation.metrics import Scores

METRICS = {"d1": ("δ1", 3), "absrel": ("AbsRel", 3), "rmse_mm": ("RMSE mm", 2)}
REGIONS = ("", "boundary ")


@dataclass(frozen=True)
class Result:
    method: str
    weights: str
    seeds: list[tuple[Scores, Scores]]  # Overall, and on the boundary mask. Empty if not run.

    def cells(self) -> list[str]:
        """The mean over seeds, with the sample standard deviation if there are several."""
        cells = [self.method, self.weights, str(len(self.seeds))]
        for region in range(len(REGIONS)):
            for name, (_, digits) in METRICS.items():
                values = [getattr(scores[region], name) for scores in self.seeds]
                spread = f" ± {np.std(values, ddof=1):.{digits}f}" if len(values) > 1 else ""
                cells.append(f"{np.mean(values):.{digits}f}{spread}" if values else "not run")
        answered = [overall.answered for overall, _ in self.seeds]
        return [*cells, f"{np.mean(answered):.3f}" if answered else ""]


def write_tables(results: list[Result], stem: Path) -> str:
    """Returns the Markdown."""
    titles = [region + title for region in REGIONS for title, _ in METRICS.values()]
    rows = [
        ["Method", "Weights", "Seeds", *titles, "Answered"],
        *(result.cells() for result in results),
    ]
    markdown = _markdown(rows)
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
    with path.open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["method", "weights", "seed", *names, *(f"boundary_{n}" for n in names)])
        for result in results:
            for seed, regions in enumerate(result.seeds):
                values = [f"{getattr(scores, name):.4f}" for scores in regions for name in names]
                table.writerow([result.method, result.weights, seed, *values])
