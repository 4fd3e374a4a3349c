"""The rows of Table 1 and of its wide-gap version, and the sizes at which they are trained."""

from dataclasses import dataclass, replace
from pathlib import Path


@dataclass(frozen=True)
class Scale:
    render_size: int
    patients: int
    views: int
    overrides: str
    cut: str = ""
    validation_patients: int = 8
    fewest_seeds: int = 1
    steps: tuple[int, int] | None = None  # From the weights, and from another row's model.


@dataclass(frozen=True)
class Row:
    method: str
    name: str  # Its runs are in runs/NAME_SEED.
    recipe: str
    weights: str = "start"  # Or "depth_anything", "endoomni" or "none".
    seeds: int = 1
    parent: str | None = None  # The name of the row whose model it starts from.
    data: str = "translated"
    overrides: str = ""


def run_folder(name: str, seed: int) -> Path:
    return Path(f"runs/{name}_{seed}")


def _papers(method: str, recipe: str, weights: str = "start", seeds: int = 1) -> Row:
    return Row(method, recipe, recipe, weights, seeds)


def _widened(method: str, name: str, recipe: str, seeds: int = 1, overrides: str = "") -> Row:
    return Row(method, name, recipe, "start", seeds, "start", "untextured", overrides)


ROWS = [
    _papers("Zero-shot", "zero_shot", "depth_anything"),
    _papers("Baseline (UDA)", "uda_scratch", "none"),
    _papers("Baseline (UDA)", "uda", seeds=3),
    replace(_papers("RG-UDA", "rg_uda", seeds=3), parent="uda"),
    replace(_papers("DFA", "dfa"), parent="uda"),
    _papers("Baseline + DIFL", "uda_difl"),
    _papers("Baseline + CON", "uda_con"),
    _papers("Proposed", "proposed", seeds=3),
    _papers("Proposed", "proposed_endoomni", "endoomni"),
    Row("No translation (not in the paper)", "uda_untranslated", "uda", data="renders"),
    Row("Repaired (not in the paper)", "repaired", "repaired", seeds=3, data="renders"),
]
SCALES = {
    "small": Scale(
        256,
        40,
        40,
        "model.input_size=154 schedule.steps=240 schedule.batch_size=8 "
        "schedule.checkpoint_every=80 schedule.learning_rate=2e-5",
        "--size 154 --width 16 --blocks 5 --steps 2000 --checkpoint-every 250",
    ),
    "medium": Scale(
        256,
        40,
        100,
        "model.input_size=224 schedule.steps=1500 schedule.checkpoint_every=500 "
        "schedule.learning_rate=2e-5",
        "--size 224 --width 32 --blocks 5 --steps 4000 --checkpoint-every 1000",
    ),
    "paper": Scale(518, 50, 100, ""),
}

NO_HISTOGRAMS = "adaptation.match_histograms=false"
STRONG_CON = f"{NO_HISTOGRAMS} adaptation.adversarial=0 adaptation.consistency=1"
# Each seed has one supervised start, and every other row adds the same number of steps to it.
WIDE_ROWS = [
    Row("Shared start", "start", "uda", seeds=3, data="untextured"),
    _widened("Baseline", "uda", "uda", seeds=3),
    _widened("Proposed", "proposed", "proposed", seeds=3),
    _widened("Repaired", "repaired", "repaired", seeds=3),
    _widened("Repaired, DIFL and CON only", "features", "repaired", 3, NO_HISTOGRAMS),
    _widened(
        "Repaired, histograms only", "histograms", "uda", 3, "adaptation.match_histograms=true"
    ),
    _widened("Repaired, CON only at weight 1", "con", "repaired", 1, STRONG_CON),
]
WIDE_SCALES = {
    "small": Scale(
        128,
        16,
        70,
        "model.input_size=70 schedule.batch_size=8 schedule.learning_rate=2e-5",
        validation_patients=2,
        steps=(300, 60),
    ),
    "medium": Scale(
        256,
        40,
        100,
        "model.input_size=224 schedule.learning_rate=2e-5",
        fewest_seeds=3,
        steps=(1000, 1000),
    ),
    "paper": Scale(518, 50, 100, "", fewest_seeds=3, steps=(4500, 4500)),
}
