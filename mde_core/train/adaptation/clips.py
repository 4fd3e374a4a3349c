"""Splits recordings into clips to learn from, and clips that are held out to judge the result."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mde_core.io.sources.source import FrameSource, InputFrame

WINDOW = 360  # Frames. Each window is a clip to learn from, and then one that is held out.
HELD_OUT = 0.2
GAP = (
    0.02  # This share of a window lies on each side of its held-out clip, and is used for neither.
)


@dataclass(frozen=True)
class Clips:
    """The frame numbers of one recording's clips, in order."""

    learnt: list[range]
    held_out: list[range]

    @classmethod
    def of(cls, count: int, share: float) -> "Clips":
        """Spread clips over `count` frames. They cover about `share` of them, or one window."""
        edges = np.linspace(0, count, max(1, round(count / WINDOW)) + 1).round().astype(int)
        used = int(np.clip(round(share * (len(edges) - 1)), 1, len(edges) - 1))
        learnt, held_out = [], []
        for window in ((np.arange(used) + 0.5) * (len(edges) - 1) / used).astype(int):
            start, stop = edges[window : window + 2].tolist()
            gap, held = (round(each * (stop - start)) for each in (GAP, HELD_OUT))
            learnt.append(range(start, stop - held - 2 * gap))
            held_out.append(range(stop - held - gap, stop - gap))
        return cls(learnt, held_out)


def frames_in(source: FrameSource, clips: list[range]) -> Iterator[tuple[InputFrame, bool]]:
    """Yield the clips' frames, each with whether it is the first of its clip."""
    last = None
    for item in source:
        if item.number >= clips[-1].stop:
            return
        if clip := next((each for each in clips if item.number in each), None):
            yield item, clip != last
            last = clip
