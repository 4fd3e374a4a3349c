"""A tracker's poses together with the CT."""

from dataclasses import replace

import numpy as np
import pytest

from mde_core.geometry.pose import Tracking, distance
from mde_core.localization.anchor import Anchor
from mde_core.localization.registration import difference, moved
from mde_core.localization.tracker import TrackerRegistration
from mde_core.localization.tracker_stream import TrackerStream
from mde_core.utils.units import MM

PERIOD = 1 / 15
MIRROR = np.diag([-1.0, 1, 1, 1])
VIDEO = np.diag(np.repeat([0.7 * MM, 0.03], 3) ** 2)


def transform(*change):
    return moved(np.eye(4)[None], np.array([change], float))[0]


WORLD = transform(0.3, -0.2, 0.5, 1.0, -2.0, 0.5)


def noisy(poses, shift=0.2 * MM, turn=0.005, seed=0):
    noise = np.random.default_rng(seed).normal(size=(len(poses), 6))
    return moved(poses, noise * np.repeat([shift, turn], 3))


def course(count=150, delay=0.0):
    """A scope that goes in and out, and turns about every axis."""
    seconds = np.arange(count)[:, None] * PERIOD - delay
    changes = np.sin(seconds * [0.9, 1.3, 0.8, 1.7, 2.1, 1.1]) * [0.008, 0.006, 0.04, 0.4, 0.4, 0.8]
    return moved(np.tile(np.eye(4), (count, 1, 1)), changes)


def scaled(poses, factor):
    poses[:, :3, 3] *= factor
    return poses


def register(reports):
    """Return the tracker's status and prediction before each of the video's poses."""
    stream, registration, results = TrackerStream(), TrackerRegistration(), []
    seen = noisy(course(), 0.5 * MM, 0.02, seed=1)
    for index, report in enumerate(WORLD @ noisy(reports)):
        tracked = stream(index * PERIOD, report)
        results.append((*registration.status(tracked), registration.predicted(tracked)))
        registration.observe(tracked, seen[index], VIDEO)
    return results


def test_a_sound_tracker_is_registered_once_it_has_moved():
    results = register(course())
    assert [state for state, *_ in results[:4]] == ["registering"] * 4
    assert {state for state, *_ in results[10:]} == {"registered"}
    pairs = zip(results[10:], course()[10:], strict=True)
    assert max(distance(anchor.pose, truth) for (*_, anchor), truth in pairs) < 1.5 * MM


@pytest.mark.parametrize(
    ("reports", "cause"),
    [
        (scaled(course(), 1000), "check its unit"),
        (scaled(course(), 0.7), "lengths differ"),
        (scaled(course(), 0), "not stuck"),
        (course(delay=0.25), "the video delay is"),
        (course() @ transform(0, 0, 0, 0.5, 0, 0), "hand-eye rotation is"),
        (course() @ transform(0, 0, -15 * MM, 0, 0, 0), "hand-eye offset is"),
        (MIRROR @ course() @ MIRROR, ""),
        (np.linalg.inv(course()), ""),
    ],
    ids=["mm", "scale", "stuck", "late", "tilted", "offset", "mirrored", "inverted"],
)
def test_a_faulty_tracker_is_named_and_not_used(reports, cause):
    results = register(reports)
    assert all(state == "disagrees" and anchor is None for state, _, anchor in results[-40:])
    for (*_, anchor), truth in zip(results, course(), strict=True):
        assert anchor is None or distance(anchor.pose, truth) < 5 * MM
    assert any(cause in note for state, note, _ in results if state == "disagrees")


def test_a_bump_stops_its_use_at_once_and_it_is_registered_anew():
    reports = course()
    reports[60:] = transform(12 * MM, 0, 0, 0, 0, 0) @ reports[60:]
    results = register(reports)
    assert all(anchor is None for *_, anchor in results[60:70])
    assert distance(results[-1][2].pose, course()[-1]) < 1.5 * MM


def test_a_carried_pose_is_the_same_in_any_world(rng):
    start, end, pose, world = (transform(*rng.normal(size=6)) for _ in range(4))
    anchors = [
        Anchor(TrackerStream()(0, each @ start), pose, VIDEO).carried(
            TrackerStream()(1, each @ end)
        )
        for each in (np.eye(4), world)
    ]
    assert np.allclose(anchors[0].pose, pose @ np.linalg.inv(start) @ end)
    assert np.allclose(anchors[1].pose, anchors[0].pose)
    assert np.allclose(anchors[1].covariance, anchors[0].covariance)


class Examination:
    """A scope that has been tracked past the carina, and goes on at 15 mm/s."""

    def __init__(self, localizer, patient):
        self._localizer, self._patient = localizer, patient
        self._reports, self._count = WORLD @ noisy(patient.poses), 0
        self.place, self._rng = patient.carina - 20, np.random.default_rng(0)
        self.first = self.run(28)

    def run(self, count, is_smeared=False, step=1, change=lambda tracking: tracking):
        """Return the results, and put their errors into `misses`, with NaN for no pose."""
        results, self.misses = [], np.full((count, 6), np.nan)
        for miss in self.misses:
            self.place, self._count = self.place + step, self._count + 1
            frame, seconds = self._patient.frame(self.place), self._count * PERIOD
            report = transform(*self._rng.normal(size=6) * 1e-5) @ self._reports[self.place]
            frame = frame.refused("smeared") if is_smeared else frame
            results.append(self._localizer(frame, seconds, change(Tracking(seconds, report))))
            if results[-1].pose is not None:
                miss[:] = difference(results[-1].pose[None], self._patient.poses[[self.place]])[0]
        return results

    @property
    def errors_mm(self):
        return np.linalg.norm(self.misses[:, :3], axis=1) / MM


@pytest.fixture
def examination(localizer, patient):
    return Examination(localizer, patient)


def bumped(tracking, by=10 * MM):
    return replace(tracking, pose=transform(by, 0, 0, 0, 0, 0) @ tracking.pose)


@pytest.mark.slow
def test_a_smear_is_bridged_with_a_growing_covariance(examination):
    assert examination.first[0].tracker == "registering"
    assert (examination.first[-1].tracker, examination.first[-1].pose_source) == (
        "registered",
        "both",
    )
    blind = examination.run(10, is_smeared=True)
    assert {(r.state, r.pose_source, r.scale) for r in blind} == {("tracking", "tracker", None)}
    assert blind[0].note == "the pose rests on the tracker: smeared"
    assert examination.errors_mm.max() < 3
    spreads = [np.trace(r.covariance[:3, :3]) for r in blind]
    assert spreads[0] < spreads[5] < spreads[-1]
    for miss, found in zip(examination.misses, blind, strict=True):
        assert miss @ np.linalg.solve(found.covariance, miss) < 12.6
    assert examination.run(8)[-1].pose_source == "both"
    assert examination.errors_mm.max() < 3

    examination.run(10, step=0)
    blind = examination.run(50, is_smeared=True, step=0)
    assert (blind[20].state, blind[-1].state) == ("tracking", "lost")
    assert "too long" in blind[-1].note


@pytest.mark.slow
@pytest.mark.parametrize(
    "fault",
    [
        bumped,
        lambda tracking: replace(tracking, pose=None),
        lambda tracking: replace(tracking, pose=WORLD),
        lambda tracking: replace(tracking, parent_frame="table"),
    ],
    ids=["bumped", "dropout", "stuck", "another parent"],
)
def test_a_fault_during_a_smear_gives_no_pose_and_the_video_goes_on(examination, fault):
    assert examination.run(2, is_smeared=True)[-1].pose_source == "tracker"
    assert {r.state for r in examination.run(6, is_smeared=True, change=fault)} == {"lost"}
    examination.run(10, change=fault)
    assert np.nanmax(examination.errors_mm) < 4
    assert examination.errors_mm[-1] < 3


@pytest.mark.slow
def test_a_tracker_that_stops_during_a_smear_is_not_believed(examination):
    assert "may be stuck" in examination.run(12, is_smeared=True, step=0)[-1].note


@pytest.mark.slow
def test_a_tracker_that_drifts_out_of_the_airway_gives_no_pose(examination, patient):
    centre = WORLD @ patient.poses[examination.place]
    drifts = iter(np.arange(1, 20) * 1.2 * MM)

    def sideways(tracking):
        return replace(tracking, pose=centre @ transform(0, next(drifts), 0, 0, 0, 0))

    last = examination.run(18, is_smeared=True, step=0, change=sideways)[-1]
    assert (last.pose, last.note) == (None, "smeared; the tracker's pose is outside the airway")


@pytest.mark.slow
def test_when_the_two_part_with_no_jump_neither_is_sent_until_the_video_holds(examination):
    drifts = iter(np.minimum(np.arange(1, 30) * 3 * MM, 27 * MM))
    results = examination.run(24, change=lambda tracking: bumped(tracking, next(drifts)))
    assert "the video and the tracker give different poses" in {r.note for r in results}
    assert np.nanmax(examination.errors_mm) < 4
    assert (results[-1].pose_source, results[-1].tracker) == ("video", "disagrees")
