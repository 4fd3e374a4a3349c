from types import SimpleNamespace

from mde_core import Localization
from mde_core.pipeline.scale_tally import ScaleTally, scale_warning
from mde_core.view.frame import Scale

STEADY = Scale(1.1, note="steady")
STALE = Scale(1.1, note="steady; a link is stale", problem="a link is stale")
NO_CT = Scale(note="the CT gives no scale: lost; a link is stale", problem="a link is stale")


def summary_of(tally, *frames):
    for scale, found in frames:
        tally.add(SimpleNamespace(scale=scale, localization=found, refusal=None))
    tally.add(SimpleNamespace(scale=Scale(), localization=None, refusal="no airway"))
    return tally.summary()


def test_only_what_was_given_and_gains_nothing_is_a_warning():
    assert scale_warning(STEADY, has_ct=False) == scale_warning(Scale(source="ct"), True) == ""
    assert scale_warning(STALE, has_ct=False).endswith("the poses: a link is stale")
    assert scale_warning(NO_CT, has_ct=True) == NO_CT.note
    assert summary_of(ScaleTally(), (STEADY, None)) == []


def test_the_summary_counts_by_source_and_gives_the_most_common_cause():
    scales = [Scale(problem="too early"), STALE, STALE, Scale(source="pose", problem="fading")]
    assert summary_of(ScaleTally(has_poses=True), *((each, None) for each in scales)) == [
        "poses set the scale of 1 of 4 frames; for most others, a link is stale"
    ]


def test_with_a_ct_it_also_says_why_localization_leaves_the_poses_out():
    used = Localization("tracking", tracker="registered")
    unused = Localization("tracking", tracker="disagrees", tracker_note="they turn the other way")
    frames = [(Scale(source="ct"), used), (Scale(source="ct"), unused), (NO_CT, unused)]
    scale, tracker = summary_of(ScaleTally(has_ct=True, has_poses=True), *frames)
    assert scale.startswith("the CT set the scale of 2, and poses set the scale of 0 of 3 frames")
    assert scale.endswith(NO_CT.note)
    assert tracker.endswith("in 1 of 3 frames; for most others, they turn the other way")
