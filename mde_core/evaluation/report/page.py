"""Fills the page's template."""

import math

import jinja2

from mde_core.evaluation.report import charts, examples
from mde_core.evaluation.results import Results
from mde_core.evaluation.summary import Summary, figure

# score: (heading, format)
HEADINGS = {
    "d1": ("δ1 ↑", ".3f"),
    "d2": ("δ2 ↑", ".3f"),
    "d3": ("δ3 ↑", ".3f"),
    "absrel": ("AbsRel ↓", ".3f"),
    "sqrel_mm": ("SqRel mm ↓", ".2f"),
    "rmse_mm": ("RMSE mm ↓", ".2f"),
    "mae_mm": ("MAE mm ↓", ".2f"),
    "silog": ("SiLog ↓", ".3f"),
    "bias_mm": ("Bias mm", "+.2f"),
    "answered": ("Pixels answered", ".1%"),
    "scale_aligned_absrel": ("Scale-aligned AbsRel ↓", ".3f"),
}
# Okabe and Ito's colours, which people with colour blindness tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#444444")


def template(name: str) -> jinja2.Template:
    """Load a page's template, which escapes all text."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["figure"] = figure
    return environment.get_template(name)


def render_page(results: Results, summary: Summary) -> str:
    models = summary["models"]
    has_truth = any(model["scored_frames"] for model in models)
    over_time = {"absrel": "AbsRel"} if has_truth else {"flicker": "Flicker"}
    has_localization = not all(math.isnan(model["position_error_mm"]) for model in models)
    over_time |= {"position_error_mm": "Position error, mm"} if has_localization else {}
    tracked = [model for model in models if model["tracking"]]
    if not all(math.isnan(model["tracking"]["position_error_mm"]) for model in tracked):
        over_time["tracking_error_mm"] = "Position error while tracking, mm"
    bands = [f"{band['from_mm']} to {band['to_mm']}" for band in summary["by_distance"]]
    return template("page.html").render(
        summary=summary,
        models=models,
        has_truth=has_truth,
        tracked=tracked,
        has_localization=has_localization,
        has_uncertainty=not all(math.isnan(model["within_two_deviations"]) for model in models),
        headings=HEADINGS,
        colours=[COLOURS[index % len(COLOURS)] for index in range(len(models))],
        layout=charts,
        time_charts=[
            charts.over_time(results, column, title)
            for column, title in (over_time | {"coverage": "Coverage"}).items()
        ],
        bands=bands,
        distance_charts=[
            charts.over_bands(
                bands, [[band[score] for band in each["by_distance"]] for each in models], title
            )
            for score, title in {"absrel": "AbsRel", "mae_mm": "MAE, mm"}.items()
        ],
        examples=[examples.examples_of(method, results) for method in results.methods],
        errors=examples,
    )
