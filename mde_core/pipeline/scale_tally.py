"""Says how often the poses or the CT that were given set the scale, and otherwise why not."""

from collections import Counter
from dataclasses import dataclass, field

from mde_core.view.frame import DepthFrame, Scale

SOURCES = {"ct": "the CT", "pose": "poses"}


def scale_warning(scale: Scale, has_ct: bool) -> str:
    """Return why a frame lacks the scale of the CT or the poses that were given, if it does."""
    if has_ct and scale.source != "ct":
        return scale.note
    return scale.problem and f"the scale does not follow the poses: {scale.problem}"


@dataclass
class ScaleTally:
    """Counts answered frames by the source of their scale, and by what kept a better one away."""

    has_ct: bool = False
    has_poses: bool = False
    sources: Counter[str] = field(default_factory=Counter)
    reasons: Counter[str] = field(default_factory=Counter)  # Where the scale is the model's.
    unused_tracker: Counter[str] = field(default_factory=Counter)  # Why localization left it out.

    def add(self, frame: DepthFrame | None) -> None:
        if frame is None or frame.refusal:
            return
        scale, found = frame.scale, frame.localization
        self.sources[scale.source] += 1
        if scale.source not in SOURCES and (why := scale.note if self.has_ct else scale.problem):
            self.reasons[why] += 1
        if self.has_poses and found and found.tracker != "registered":
            self.unused_tracker[found.tracker_note or "the frame has no pose"] += 1

    def summary(self) -> list[str]:
        """Return a line if poses or a CT were given, and a second one if both were."""
        given, total = ["ct"] * self.has_ct + ["pose"] * self.has_poses, self.sources.total()
        counts = ", and ".join(f"{SOURCES[s]} set the scale of {self.sources[s]}" for s in given)
        lines = [f"{counts} of {total} frames{_for_most_others(self.reasons)}"] * bool(given)
        if self.has_ct and self.has_poses:
            used = total - self.unused_tracker.total()
            others = _for_most_others(self.unused_tracker)
            lines.append(f"the poses were registered to the CT in {used} of {total} frames{others}")
        return lines


def _for_most_others(reasons: Counter[str]) -> str:
    return "".join(f"; for most others, {reason}" for reason, _ in reasons.most_common(1))
