"""The report of `mde localize`: where the scope went in one examination."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mde_core.evaluation.report import charts
from mde_core.evaluation.report.examples import address
from mde_core.evaluation.report.page import template
from mde_core.evaluation.report.tree_map import tree_maps
from mde_core.evaluation.statistics import percentile
from mde_core.geometry.clock import LEAP
from mde_core.io.trajectories.options import ASSUMED_RATE
from mde_core.pipeline.outputs.airway import colour_of
from mde_core.pipeline.outputs.ct_view import CtView
from mde_core.pipeline.outputs.localization import position_deviation, trajectory_of
from mde_core.utils.arrays import Array
from mde_core.utils.files.text import printable
from mde_core.utils.units import MM
from mde_core.view.frame import DepthFrame
from mde_core.view.localization import AIRWAYS, LOBES, Localization

if TYPE_CHECKING:
    from mde_core.anatomy.ct import CtAirway

PICTURES = 12
# A stay that is shorter, in seconds, or shallower may be the pose's error at a fork.
SHORTEST_VISIT, SHALLOWEST_VISIT = 0.5, 3 * MM
STATE_COLOURS = {"tracking": "#009e73", "searching": "#aab1b8", "lost": "#d55e00"}
LEFT, WIDTH = 110, 940  # Of the time line's bars.


class Visit(NamedTuple):
    lobe: str
    verdict: str
    seconds: float = 0.0
    depth_mm: float = np.nan  # Along the centre line, from the lobe's opening.


@dataclass
class Examination:
    """Each frame's localization, and pictures of a few frames at even steps."""

    ct: "CtAirway"
    count: int  # How many frames there will be.
    names: list[str] = field(default_factory=list)
    times: list[float] = field(default_factory=list)
    track: list[Localization] = field(default_factory=list)
    pictures: dict[int, str] = field(default_factory=dict)  # Their addresses, by frame.

    def __post_init__(self) -> None:
        self._view = CtView(self.ct)
        # Chosen beforehand, so that they show the bad with the good.
        self._shown = {int((index + 0.5) * self.count / PICTURES) for index in range(PICTURES)}

    def add(self, name: str, time: float, found: Localization, frame: DepthFrame | None) -> None:
        if frame and len(self.track) in self._shown:
            self.pictures[len(self.track)] = address(self._view(frame, found))
        self.names.append(printable(name))
        self.times.append(time)
        self.track.append(found)

    @property
    def durations(self) -> Array:
        """Each frame's seconds. One before a break in the stamps has the usual length."""
        steps = np.diff(self.times, append=np.nan)
        is_sound = (steps > 0) & (steps <= LEAP)
        usual = np.median(steps[is_sound]) if is_sound.any() else 1 / ASSUMED_RATE
        return np.where(is_sound, steps, usual)

    def visits(self) -> list[Visit]:
        """Say of each lobe whether the scope was tracked into it."""
        tree, durations, visits = self.ct.tree, self.durations, []
        positions = trajectory_of(self.times, self.track).positions
        airways = np.array([found.airway for found in self.track])
        for lobe in LOBES:
            if not (in_tree := tree.names == lobe).any():
                visits.append(Visit(lobe, "not named in the CT"))
            elif not (inside := airways == lobe).any():
                visits.append(Visit(lobe, "not seen"))
            else:
                seconds = float(durations[inside].sum())
                deepest = tree.distances[tree.nearest(positions[inside])].max()
                depth = max(deepest - tree.distances[in_tree].min(), 0)
                is_visit = seconds >= SHORTEST_VISIT and depth >= SHALLOWEST_VISIT
                verdict = "visited" if is_visit else "only its opening"
                visits.append(Visit(lobe, verdict, seconds, depth / MM))
        return visits


def render_examination(examination: Examination, about: dict[str, str], warnings: list[str]) -> str:
    """`about` names the input, the CT and the model."""
    track, ct = examination.track, examination.ct
    elapsed = np.concatenate([[0], np.cumsum(examination.durations)])
    edges = LEFT + elapsed / elapsed[-1] * WIDTH
    states, airways = [each.state for each in track], [each.airway for each in track]
    rows = [name for name in _in_order(ct) if name in airways]
    values: dict[str, Any] = {
        "about": about,
        "warnings": warnings,
        "frames": len(track),
        "seconds": elapsed[-1],
        "states": Counter(states),
        "deviation_mm": percentile(np.array(list(map(position_deviation, track))), 50) / MM,
        "notes": Counter(each.note for each in track if each.pose is None).most_common(5),
        "visits": examination.visits(),
        "maps": tree_maps(ct.tree, trajectory_of(examination.times, track).positions),
        "state_bars": {state: _bars(states, state, edges) for state in STATE_COLOURS},
        "airway_bars": {name: _bars(airways, name, edges) for name in rows},
        "ticks": [
            (LEFT + at / elapsed[-1] * WIDTH, f"{at:g}")
            for at in charts.ticks(elapsed[-1], 12)
            if at <= elapsed[-1]
        ],
        "pictures": [
            (examination.names[row], elapsed[row], track[row], picture)
            for row, picture in examination.pictures.items()
        ],
    }
    colours = {"state_colours": STATE_COLOURS, "colour_of": colour_of}
    return template("examination.html").render(values | colours, left=LEFT, width=WIDTH)


def _in_order(ct: "CtAirway") -> list[str]:
    return [name for name in AIRWAYS if name in ct.tree.names]


def _bars(values: Sequence[str], wanted: str, edges: Array) -> str:
    """An SVG path with a level line along each run of frames that have the wanted value."""
    bars, start = [], 0
    for value, run in groupby(values):
        end = start + len(list(run))
        if value == wanted:
            bars.append(f"M{edges[start]:.2f} 0H{edges[end]:.2f}")
        start = end
    return "".join(bars)
