"""Compares the adapted model with its teacher, on clips that it did not learn from."""

import math
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from tqdm import tqdm

from mde_core.evaluation.consistency.meter import Consistency, ConsistencyMeter, FrameResiduals
from mde_core.evaluation.gallery import Snapshot
from mde_core.evaluation.methods import Model
from mde_core.io.sources.source import FrameSource
from mde_core.pipeline.estimator import DepthEstimator
from mde_core.train.adaptation.clips import frames_in
from mde_core.view.frame import DepthFrame

# The most that each score may be, as a multiple of the teacher's. Labels are fitted to shading, so
# a gain there must not hide a loss elsewhere. Like models differ by 5% in the motion's residual.
LIMITS = {
    "inconsistency": 0.99,
    "motion_residual": 1.15,
    "ct_residual": 1.02,
    "scale_correction": 1.25,
}
LEAST_ANSWERED = 0.95  # As a multiple of the frames that the teacher answers.
EXAMPLES = 8


@dataclass
class Check:
    """What the held-out clips showed. Each pair is the teacher's, and then the adapted model's."""

    frames: int = 0
    answered: list[int] = field(default_factory=lambda: [0, 0])
    residuals: list[tuple[FrameResiduals, FrameResiduals]] = field(default_factory=list)
    examples: list[Snapshot] = field(default_factory=list)
    depth_ratios: list[float] = field(default_factory=list)  # Each frame's own scale, new over old.

    @property
    def scale_change(self) -> str:
        """A sentence on how the scale has moved, which video alone cannot judge."""
        if not self.depth_ratios:
            return ""
        change = f"Its own depth is {np.median(self.depth_ratios):.2f} times the earlier model's."
        if math.isnan(self.scores[1].scale_correction):
            return f"{change} With no CT or poses, nothing shows which scale is nearer the truth."
        return change

    @property
    def scores(self) -> tuple[Consistency, Consistency]:
        """Each figure counts only the frames for which both models have it."""
        table = np.array(self.residuals).reshape(-1, 2, len(FrameResiduals._fields))
        table = np.where(np.isnan(table).any(axis=1, keepdims=True), np.nan, table)
        before, after = (Consistency.of(map(FrameResiduals._make, table[:, n])) for n in (0, 1))
        return before, after

    @property
    def failures(self) -> list[str]:
        """The reasons not to prefer the adapted model."""
        before, after = self.scores
        reasons = []
        if self.answered[1] < LEAST_ANSWERED * self.answered[0]:
            reasons.append("it answers {1} held-out frames, against {0}".format(*self.answered))
        if math.isnan(before.inconsistency + after.inconsistency):
            return [*reasons, "too few held-out frames could be scored; give it more video"]
        for name, limit in LIMITS.items():
            old, new = getattr(before, name), getattr(after, name)
            if new > limit * old:
                reasons.append(f"its held-out {name} is {new:.4f}, against {old:.4f}")
        return reasons


def check(
    held_out: list[tuple[FrameSource, list[range]]],
    before: DepthEstimator,
    after: DepthEstimator,
    ct: Path | None,
) -> Check:
    """Run both models on each source's clips. `ct` is as `Model` takes it."""
    models, found = [Model("before", before, ct), Model("after", after, ct)], Check()
    total = sum(len(clip) for _, clips in held_out for clip in clips)
    shown = set(((np.arange(EXAMPLES) + 0.5) * total / EXAMPLES).astype(int).tolist())
    with tqdm(desc="check", total=total, unit="frame") as bar:
        for source, clips in held_out:
            for model in models:
                model.start(source)
            count = sum(map(len, clips))
            meters = [ConsistencyMeter(count, model.estimator.ct_scaler) for model in models]
            for item, is_first in frames_in(source, clips):
                predictions = []
                for index, (model, meter) in enumerate(zip(models, meters, strict=True)):
                    if is_first:
                        model.estimator.restart()
                    predictions.append(prediction := model.predict(item))
                    meter.add(prediction.frame, item.time, is_first)
                    found.answered[index] += prediction.outcome == "answered"
                if all(each.outcome == "answered" for each in predictions):
                    earlier, later = (_own_median(each.frame) for each in predictions)
                    found.depth_ratios.append(later / earlier)
                if found.frames in shown and predictions[0].outcome == "answered":
                    picture, depths = predictions[0].picture, [each.depth for each in predictions]
                    assert picture is not None
                    found.examples.append(Snapshot.of(item.number, item.rgb, picture, None, depths))
                found.frames += 1
                bar.update()
            old, new = (meter.residuals() for meter in meters)
            found.residuals += [(old[place], new[place]) for place in old if place in new]
    return found


def _own_median(frame: DepthFrame | None) -> float:
    """Return an answered frame's median depth, before any scale was applied to it."""
    assert frame is not None
    return float(np.median(frame.view_depth[frame.view.from_frame.valid])) / frame.scale.factor
